package tally;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TallyTest {
    @Test
    void adds() throws Exception {
        assertEquals(5, Sums.add(2, 3));
    }

    @Test
    void adds_zero() throws Exception {
        assertEquals(2, Sums.add(2, 0));
    }

    @ParameterizedTest(name = "doubles[{index}]")
    @ValueSource(ints = {4})
    void doubles(int a) {
        assertEquals(a * Sums.TWO, Sums.twice(a));
    }

    @Test
    void already_fails() {
        assertEquals(1, 2);
    }

    @Test
    @Disabled
    void is_skipped() {}

    @Nested
    class Inner {
        @Test
        void shouts() {
            assertEquals("A", Words.shout("a"));
        }
    }

    @Test
    void sees_env() {
        assertEquals("a=b", System.getenv("TALLY"));
    }

    @Test
    void starts_clean() throws Exception {
        Files.createFile(Path.of("litter"));
        Files.createFile(Path.of(System.getProperty("java.io.tmpdir"), "litter"));
    }
}
