int main() {
    double *fares = new double[16];
    delete fares;
}
