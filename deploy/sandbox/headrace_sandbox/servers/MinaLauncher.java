import java.nio.file.Path;
import java.util.List;
import org.apache.sshd.common.keyprovider.FileKeyPairProvider;
import org.apache.sshd.common.session.Session;
import org.apache.sshd.common.session.SessionListener;
import org.apache.sshd.server.SshServer;
import org.apache.sshd.server.config.keys.AuthorizedKeysAuthenticator;
import org.apache.sshd.sftp.server.SftpSubsystemFactory;

/** Serves SFTP with the keys in the current folder. Takes host, port, user and password. */
class MinaLauncher {
    public static void main(String[] arguments) throws Exception {
        String user = arguments[2], password = arguments[3];
        var server = SshServer.setUpDefaultServer();
        server.setHost(arguments[0]);
        server.setPort(Integer.parseInt(arguments[1]));
        server.setKeyPairProvider(new FileKeyPairProvider(Path.of("host_key")));
        var keys = new AuthorizedKeysAuthenticator(Path.of("authorized_keys"));
        server.setPublickeyAuthenticator(
                (name, key, session) -> name.equals(user) && keys.authenticate(name, key, session));
        if (!password.isEmpty()) {
            server.setPasswordAuthenticator(
                    (name, given, session) -> name.equals(user) && given.equals(password));
        }
        server.setSubsystemFactories(List.of(new SftpSubsystemFactory()));
        server.addSessionListener(new SessionListener() {
            @Override
            public void sessionEvent(Session session, Event event) {
                if (event == Event.Authenticated) {
                    System.out.println("Accepted " + session.getUsername());
                }
            }
        });
        server.start();
        Thread.currentThread().join();
    }
}
