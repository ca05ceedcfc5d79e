"""Which background jobs are due. `due.duties(view)` lists them all."""
