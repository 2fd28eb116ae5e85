double to_knots(double metres_a_second) {
    return metres_a_second * 3600 / 1852;
}
