package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ParcelTest {
    @ParameterizedTest
    @CsvSource({"12, 1", "13, 2"})
    void countsBoxes(int items, int boxes) {
        assertEquals(boxes, Parcel.boxes(items));
    }
}
