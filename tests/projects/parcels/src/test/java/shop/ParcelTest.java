package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Paths;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ParcelTest {
    @ParameterizedTest
    @CsvSource({"12, 1", "13, 2"})
    void countsBoxes(int items, int boxes) {
        assertEquals(boxes, Parcel.boxes(items));
    }

    @Test
    void passesOnlyOnCleanFiles() throws Exception {
        Files.createFile(Paths.get("target/made"));
        Parcel.boxes(12);
    }
}
