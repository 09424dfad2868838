"""The file formats that hold settings, teams and guidance: our own and other tools'."""
