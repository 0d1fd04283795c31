import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.lang.invoke.LambdaMetafactory;
import java.util.Arrays;
import java.util.Collections;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import scala.tools.asm.ClassReader;
import scala.tools.asm.ClassVisitor;
import scala.tools.asm.ClassWriter;
import scala.tools.asm.Handle;
import scala.tools.asm.MethodVisitor;
import scala.tools.asm.Opcodes;

/**
 * Copies a jar, making its lambdas not serializable. Scala's all are, and a class-data archive
 * leaves such lambdas out, so its compiler would generate over a thousand classes at each start.
 * usage: PlainLambdas FROM TO
 */
public final class PlainLambdas extends ClassVisitor {
    private static final int PLAIN_ARGUMENTS = 3; // the flags follow
    private static final Handle PLAIN = new Handle(Opcodes.H_INVOKESTATIC,
        "java/lang/invoke/LambdaMetafactory", "metafactory",
        "(Ljava/lang/invoke/MethodHandles$Lookup;Ljava/lang/String;Ljava/lang/invoke/MethodType;"
            + "Ljava/lang/invoke/MethodType;Ljava/lang/invoke/MethodHandle;"
            + "Ljava/lang/invoke/MethodType;)Ljava/lang/invoke/CallSite;", false);

    private PlainLambdas(ClassWriter writer) {
        super(Opcodes.ASM9, writer);
    }

    /** Scala also asks for a bridge, which nothing can call: a FunctionN has one abstract method. */
    private static boolean canBePlain(String type, Handle factory, Object[] arguments) {
        return factory.getName().equals("altMetafactory")
            && ((int) arguments[PLAIN_ARGUMENTS] & LambdaMetafactory.FLAG_MARKERS) == 0
            && type.matches(".*\\)Lscala/Function\\d+;");
    }

    @Override
    public MethodVisitor visitMethod(
        int flags, String method, String kind, String signature, String[] raises) {
        return new MethodVisitor(api, super.visitMethod(flags, method, kind, signature, raises)) {
            @Override
            public void visitInvokeDynamicInsn(
                String name, String type, Handle factory, Object... arguments) {
                if (canBePlain(type, factory, arguments))
                    super.visitInvokeDynamicInsn(
                        name, type, PLAIN, Arrays.copyOf(arguments, PLAIN_ARGUMENTS));
                else super.visitInvokeDynamicInsn(name, type, factory, arguments);
            }
        };
    }

    public static void main(String[] paths) throws Exception {
        try (var from = new ZipFile(paths[0]);
            var to = new ZipOutputStream(new BufferedOutputStream(new FileOutputStream(paths[1])))) {
            to.setLevel(1);
            for (ZipEntry entry : Collections.list(from.entries())) {
                if (entry.getName().endsWith(".tasty")) continue; // only for compiling against it
                byte[] bytes = from.getInputStream(entry).readAllBytes();
                if (entry.getName().endsWith(".class")) {
                    var writer = new ClassWriter(0);
                    new ClassReader(bytes).accept(new PlainLambdas(writer), 0);
                    bytes = writer.toByteArray();
                }
                to.putNextEntry(new ZipEntry(entry.getName()));
                to.write(bytes);
            }
        }
    }
}
