double fare(double miles) { return 0.4 * miles; }

int cents(int miles) { return 100 * fare(miles); }
