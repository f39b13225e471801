import com.hivemq.embedded.EmbeddedHiveMQ;
import java.nio.file.Files;
import java.nio.file.Path;

/** Runs HiveMQ in the current folder, until the process is told to stop. */
class HiveMQLauncher {
    public static void main(String[] arguments) throws Exception {
        var folder = Path.of("").toAbsolutePath();
        var broker = EmbeddedHiveMQ.builder()
                .withConfigurationFolder(folder)
                .withDataFolder(Files.createDirectories(folder.resolve("data")))
                .withExtensionsFolder(folder.resolve("extensions"))
                .build();
        try {
            broker.start().join();
        } catch (RuntimeException error) {
            error.printStackTrace();
            System.exit(1);
        }
        Runtime.getRuntime().addShutdownHook(new Thread(() -> broker.stop().join()));
        Thread.currentThread().join();
    }
}
