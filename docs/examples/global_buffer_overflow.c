int rainfall[12];

int main(void) {
    for (int month = 1; month <= 12; month++)
        rainfall[month] = 40;
}
