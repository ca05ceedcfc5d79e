"""What an agent carries from one view to the next: timers, failures and absences."""
