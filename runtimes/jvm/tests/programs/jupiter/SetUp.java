package jupiter;

import org.junit.jupiter.api.*;

public class SetUp {
    @BeforeAll static void prepare() { Faulty.use(true); }
    @Test void good() {}
}
