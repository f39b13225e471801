import java.math.BigInteger;
import java.util.*;
import org.eclipse.paho.client.mqttv3.MqttMessage;
import org.eclipse.tahu.edge.EdgeClient;
import org.eclipse.tahu.edge.api.MetricHandler;
import org.eclipse.tahu.message.*;
import org.eclipse.tahu.message.model.*;
import org.eclipse.tahu.model.MqttServerDefinition;
import org.eclipse.tahu.mqtt.*;

import static org.eclipse.tahu.message.model.MetricDataType.*;

/** An edge node on Eclipse Tahu, which gives the aliases, counts seq and encodes. Arguments: URL, group, rounds. */
public class TahuNode implements MetricHandler, ClientCallback {
    static final long START = 1_750_000_000_000L;
    final EdgeNodeDescriptor node;
    final int rounds;
    EdgeClient client;
    int births;

    TahuNode(String group, int rounds) {
        this.node = new EdgeNodeDescriptor(group, "tahu");
        this.rounds = rounds;
    }

    public static void main(String[] arguments) throws Exception {
        var self = new TahuNode(arguments[1], Integer.parseInt(arguments[2]));
        var server = new MqttServerDefinition(new MqttServerName("broker"), new MqttClientId(arguments[1], false),
            new MqttServerUrl(arguments[0]), null, null, 600, self.getDeathTopic());
        self.client = new EdgeClient(self, self.node, List.of("press"), null, true, 0L, List.of(server), self, null);
        new Thread(self.client).start();
    }

    /** The first births go unheard. Data follows them until the writer asks for the second. */
    public void publishBirthSequence() {
        try {
            client.publishNodeBirth(payload(metric("bdSeq", Int64, 7L, 0), metric("Count", Int16, (short) 0, 0)));
            client.publishDeviceBirth("press", payload(all(0)));
            new Thread(++births == 1 ? this::nag : this::report).start();
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    void nag() {
        try {
            while (true) {
                Thread.sleep(100);
                synchronized (this) {
                    if (births > 1) return;
                    client.publishNodeData(payload(metric("Count", Int16, (short) 1, 0)));
                }
            }
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    synchronized void report() {
        try {
            for (int round = 1; round <= rounds; round++) {
                client.publishNodeData(payload(metric("Count", Int16, (short) -round, round)));
            }
            client.publishDeviceData("press", payload(all(1)));
            client.publishDeviceDeath("press");
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    static Metric[] all(int time) throws Exception {
        var table = new DataSet.DataSetBuilder(2).addColumnNames(List.of("step", "name"))
            .addTypes(List.of(DataSetDataType.Int8, DataSetDataType.String))
            .addRow(new Row(List.of(new Value<>(DataSetDataType.Int8, (byte) -1), new Value<>(DataSetDataType.String, "heat"))))
            .createDataSet();
        var motor = new Template.TemplateBuilder().templateRef("Motor").definition(false)
            .addMetric(metric("rpm", Int32, -1500, time))
            .addParameter(new Parameter("offset", ParameterDataType.Int16, (short) -3)).createTemplate();
        var old = metric("Old", MetricDataType.Double, 0.5, time);
        old.setHistorical(true);
        old.setProperties(new PropertySet.PropertySetBuilder()
            .addProperty("Quality", new PropertyValue<>(PropertyDataType.Int32, 500)).createPropertySet());
        return new Metric[] {
            metric("Int8", Int8, (byte) -128, time),
            metric("Int16", Int16, (short) -300, time),
            metric("Int32", Int32, Integer.MIN_VALUE, time),
            metric("Int64", Int64, Long.MIN_VALUE + 1, time),
            metric("UInt8", UInt8, (short) 255, time),
            metric("UInt16", UInt16, 65535, time),
            metric("UInt32", UInt32, 4294967295L, time),
            metric("UInt64", UInt64, new BigInteger("18446744073709551615"), time),
            metric("Float", MetricDataType.Float, -1.5f, time),
            metric("Double", MetricDataType.Double, 0.1, time),
            metric("Boolean", MetricDataType.Boolean, true, time),
            metric("String", MetricDataType.String, "gr\u00f6\u00dfer", time),
            metric("DateTime", DateTime, new Date(1256102875335L), time),
            metric("Bytes", Bytes, new byte[] {0, -1}, time),
            metric("Null", Int32, null, time),
            metric("Int16Array", Int16Array, new Short[] {-30000, 2}, time),
            metric("FloatArray", FloatArray, new Float[] {1.25f}, time),
            metric("BooleanArray", BooleanArray, new Boolean[] {true, false, false}, time),
            metric("StringArray", StringArray, new String[] {"a", "b"}, time),
            metric("DateTimeArray", DateTimeArray, new Date[] {new Date(1000)}, time),
            metric("Steps", MetricDataType.DataSet, table, time),
            metric("Motor", MetricDataType.Template, motor, time),
            old,
        };
    }

    static Metric metric(String name, MetricDataType type, Object value, int time) throws Exception {
        return new Metric.MetricBuilder(name, type, value).timestamp(new Date(START + time)).createMetric();
    }

    static SparkplugBPayloadMap payload(Metric... metrics) {
        return new SparkplugBPayloadMap.SparkplugBPayloadMapBuilder().setTimestamp(new Date())
            .addMetrics(List.of(metrics)).createPayload();
    }

    public Topic getDeathTopic() {
        return new Topic("spBv1.0", node, MessageType.NDEATH);
    }

    public byte[] getDeathPayloadBytes() throws Exception {
        return new SparkplugBPayloadEncoder().getBytes(payload(metric("bdSeq", Int64, 7L, 0)), false);
    }

    public synchronized void messageArrived(
            MqttServerName name, MqttServerUrl url, MqttClientId id, String topic, MqttMessage message) {
        try {
            var command = new SparkplugBPayloadDecoder().buildFromByteArray(message.getPayload(), null).getMetrics().get(0);
            if (command.getName().equals("Node Control/Rebirth") && command.getValue().equals(true)) {
                client.handleRebirthRequest(true);
            }
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    public boolean hasMetric(SparkplugDescriptor owner, String name) { return true; }
    public void shutdown() {}
    public void connectionLost(MqttServerName name, MqttServerUrl url, MqttClientId id, Throwable cause) {}
    public void connectComplete(boolean again, MqttServerName name, MqttServerUrl url, MqttClientId id) {}
}
