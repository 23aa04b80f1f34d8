"""The app under BOINC's stock wrapper, for hosts where libboinc_api is not to be had."""
