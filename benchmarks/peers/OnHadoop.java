import java.io.IOException;
import java.util.Arrays;
import java.util.StringTokenizer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.DoubleWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/** java OnHadoop JOB INPUT OUTPUT SCRATCH */
public class OnHadoop {
  public static class Words extends Mapper<LongWritable, Text, Text, LongWritable> {
    final Text word = new Text();
    final LongWritable one = new LongWritable(1);

    protected void map(LongWritable offset, Text line, Context out) throws IOException, InterruptedException {
      for (StringTokenizer words = new StringTokenizer(line.toString()); words.hasMoreTokens(); ) {
        word.set(words.nextToken());
        out.write(word, one);
      }
    }
  }

  public static class Subtotal implements Writable {
    long total, people;

    public void write(java.io.DataOutput out) throws IOException {
      out.writeLong(total);
      out.writeLong(people);
    }

    public void readFields(java.io.DataInput in) throws IOException {
      total = in.readLong();
      people = in.readLong();
    }

    static Subtotal of(Iterable<Subtotal> parts) {
      Subtotal whole = new Subtotal();
      for (Subtotal part : parts) {
        whole.total += part.total;
        whole.people += part.people;
      }
      return whole;
    }
  }

  public static class Salaries extends Mapper<LongWritable, Text, Text, Subtotal> {
    final Text org = new Text();
    final Subtotal one = new Subtotal();

    protected void map(LongWritable offset, Text line, Context out) throws IOException, InterruptedException {
      String[] fields = line.toString().split(",");
      org.set(fields[1]);
      one.total = Long.parseLong(fields[2]);
      one.people = 1;
      out.write(org, one);
    }
  }

  public static class Subtotals extends Reducer<Text, Subtotal, Text, Subtotal> {
    protected void reduce(Text org, Iterable<Subtotal> parts, Context out) throws IOException, InterruptedException {
      out.write(org, Subtotal.of(parts));
    }
  }

  public static class Means extends Reducer<Text, Subtotal, Text, DoubleWritable> {
    protected void reduce(Text org, Iterable<Subtotal> parts, Context out) throws IOException, InterruptedException {
      Subtotal whole = Subtotal.of(parts);
      out.write(org, new DoubleWritable((double) whole.total / whole.people));
    }
  }

  public static class Clicks extends Mapper<LongWritable, Text, Text, LongWritable> {
    final Text user = new Text();
    final LongWritable time = new LongWritable();

    protected void map(LongWritable offset, Text line, Context out) throws IOException, InterruptedException {
      String[] fields = line.toString().split("\t");
      user.set(fields[0]);
      time.set(Long.parseLong(fields[1]));
      out.write(user, time);
    }
  }

  public static class Sessions extends Reducer<Text, LongWritable, Text, LongWritable> {
    long[] times = new long[64];
    final LongWritable count = new LongWritable();

    protected void reduce(Text user, Iterable<LongWritable> clicks, Context out) throws IOException, InterruptedException {
      int size = 0;
      for (LongWritable click : clicks) {
        if (size == times.length) times = Arrays.copyOf(times, 2 * size);
        times[size++] = click.get();
      }
      Arrays.sort(times, 0, size);
      long sessions = 1;
      for (int at = 1; at < size; at++) if (times[at] - times[at - 1] > 1800) sessions++;
      count.set(sessions);
      out.write(user, count);
    }
  }

  public static void main(String[] arguments) throws Exception {
    Configuration conf = new Configuration();
    conf.set("hadoop.tmp.dir", arguments[3]);
    conf.setLong("fs.local.block.size", 128 << 20);
    conf.setInt("io.file.buffer.size", 128 << 10);
    conf.setInt("mapreduce.local.map.tasks.maximum", 2);
    conf.setInt("mapreduce.local.reduce.tasks.maximum", 2);
    conf.setInt("mapreduce.task.io.sort.mb", 400);
    conf.setLong("mapreduce.reduce.memory.totalbytes", 1500L << 20);
    conf.setFloat("mapreduce.reduce.input.buffer.percent", 0.9f);
    conf.setInt("mapreduce.client.completion.pollinterval", 50);
    FileSystem.getLocal(conf).setWriteChecksum(false);
    Job job = Job.getInstance(conf);
    FileInputFormat.addInputPath(job, new Path(arguments[1]));
    FileOutputFormat.setOutputPath(job, new Path(arguments[2]));
    job.setNumReduceTasks(2);
    job.setOutputKeyClass(Text.class);
    job.setMapOutputValueClass(LongWritable.class);
    switch (arguments[0]) {
      case "wordcount" -> {
        job.setMapperClass(Words.class);
        job.setCombinerClass(LongSumReducer.class);
        job.setReducerClass(LongSumReducer.class);
      }
      case "salaries" -> {
        job.setMapperClass(Salaries.class);
        job.setMapOutputValueClass(Subtotal.class);
        job.setCombinerClass(Subtotals.class);
        job.setReducerClass(Means.class);
      }
      case "sessions" -> {
        job.setMapperClass(Clicks.class);
        job.setReducerClass(Sessions.class);
      }
      default -> {
        job.setInputFormatClass(KeyValueTextInputFormat.class);
        job.setMapOutputValueClass(Text.class);
        job.setPartitionerClass(TotalOrderPartitioner.class);
        TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), new Path(arguments[3], "ranges"));
        InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(10_000));
      }
    }
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
