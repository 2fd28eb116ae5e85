package shop;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class TillTest {
    @Test
    public void keepsItsTotal() throws Exception {
        Till till = new Till(5);
        assertEquals(5, till.total());
        till.close();
        if (Boolean.getBoolean("bug")) till.total(); // @access
    }

    @Test
    public void startsEmpty() throws Exception {
        try (Till till = new Till(0)) {
            assertEquals(0, till.total());
        }
    }
}
