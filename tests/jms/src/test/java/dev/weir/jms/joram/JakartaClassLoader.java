package dev.weir.jms.joram;

import java.io.IOException;
import java.io.InputStream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.commons.ClassRemapper;
import org.objectweb.asm.commons.Remapper;

/** Loads JORAM's tests, which are compiled against {@code javax.jms}, with that package renamed {@code jakarta.jms}. */
final class JakartaClassLoader extends ClassLoader {
    private static final Remapper RENAME = new Remapper(Opcodes.ASM9) {
        @Override
        public String map(String name) {
            return name.replace("javax/jms/", "jakarta/jms/");
        }
    };

    JakartaClassLoader() {
        super(JakartaClassLoader.class.getClassLoader());
    }

    @Override
    protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        // The admin package names no JMS type, and WeirAdmin must implement the same interface that the tests call.
        if (!name.startsWith("org.objectweb.jtests.jms.") || name.startsWith("org.objectweb.jtests.jms.admin.")) {
            return super.loadClass(name, resolve);
        }
        Class<?> loaded = findLoadedClass(name);
        return loaded != null ? loaded : findClass(name);
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        try (InputStream original = getResourceAsStream(name.replace('.', '/') + ".class")) {
            ClassWriter writer = new ClassWriter(0);
            new ClassReader(original).accept(new ClassRemapper(writer, RENAME), 0);
            byte[] renamed = writer.toByteArray();
            return defineClass(name, renamed, 0, renamed.length);
        } catch (IOException error) {
            throw new ClassNotFoundException(name, error);
        }
    }
}
