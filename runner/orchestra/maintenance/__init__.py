"""Commands that look after an installation: doctor, gc and the demo."""
