name: short-lived
description: A cluster whose certificates last a day, and come from an issuer of your own
runtime:
  name: python
  options:
    virtualenv: ../../.venv
