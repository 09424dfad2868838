"""The run page, which `report.html` and `orchestra ui` share."""
