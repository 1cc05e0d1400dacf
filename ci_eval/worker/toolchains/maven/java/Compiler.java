import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import javax.tools.ToolProvider;

/** A javac that stays warm. A request is a line: a log's path and the arguments, parted by NUL. The reply is a number. */
public class Compiler {
    public static void main(String[] unused) throws Exception {
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream replies = System.out;
        System.setOut(System.err); // what an annotation processor prints is no reply
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            String[] words = line.split("\0", -1);
            int status;
            try (OutputStream log = new FileOutputStream(words[0])) {
                status = ToolProvider.getSystemJavaCompiler().run(null, log, log, Arrays.copyOfRange(words, 1, words.length));
            }
            replies.println(status);
            replies.flush();
        }
    }
}
