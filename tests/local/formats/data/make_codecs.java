// java -cp 'JARS/*' make_codecs.java, with the jars of Hadoop or PySpark, wrote the files lines.*.

import java.io.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.util.ReflectionUtils;

class MakeCodecs {
  public static void main(String[] arguments) throws Exception {
    var text = new StringBuilder();
    for (int n = 0; n < 300; n++) text.append("line " + n + " of Z\u00fcrich\n");
    byte[] data = text.toString().getBytes("UTF-8");
    var settings = new Configuration();
    // Small buffers give many blocks, and a write that is larger gives a block of several pieces.
    settings.setInt("io.compression.codec.snappy.buffersize", 1024);
    settings.setInt("io.compression.codec.lz4.buffersize", 1024);
    for (var type : new Class<?>[] {DefaultCodec.class, SnappyCodec.class, Lz4Codec.class}) {
      var codec = (CompressionCodec) ReflectionUtils.newInstance(type, settings);
      var file = new FileOutputStream("lines" + codec.getDefaultExtension());
      try (var out = codec.createOutputStream(file)) {
        for (int at = 0; at < 2000; at += 100) out.write(data, at, 100);
        out.write(data, 2000, data.length - 2000);
      }
    }
    try (var out = new org.xerial.snappy.SnappyOutputStream(new FileOutputStream("lines.xerial"), 1024)) {
      out.write(data);
    }
  }
}
