int fare(int zones) { return 2 * zones; }
