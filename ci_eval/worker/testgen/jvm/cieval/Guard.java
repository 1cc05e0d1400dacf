package cieval;

import java.lang.management.ManagementFactory;
import java.lang.reflect.InvocationTargetException;
import java.util.HashSet;
import java.util.Set;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/** Bounds what a project's code may use: by counted steps where it can, and by a watchdog where it cannot count. */
final class Guard {
    interface Work {
        void run() throws Throwable;
    }

    /** {@code thrown} is null if all went well. */
    record Outcome(Throwable thrown, long steps) {}

    static final String HOOKS = "cieval/Hooks";
    private static final long POLL_MILLIS = 250, BLOCKED_POLLS = 12, BUSY_NANOS = 10_000_000_000L;
    private static volatile Work current;

    private Guard() {}

    static Outcome run(ClassLoader loader, long fuel, Work work) {
        Thread thread = Thread.currentThread();
        ClassLoader before = thread.getContextClassLoader();
        thread.setContextClassLoader(loader);
        Hooks.halted = false;
        Hooks.fuel = fuel;
        current = work;
        Throwable thrown = null;
        try {
            work.run();
        } catch (Throwable error) {
            thrown = error instanceof InvocationTargetException ? error.getCause() : error;
        }
        current = null;
        long steps = fuel - Hooks.fuel;
        if (steps > fuel || Hooks.halted) {
            thrown = new Hooks.Stopped("it does not end");
        }
        Hooks.fuel = Long.MAX_VALUE;
        Hooks.halted = false;
        Thread.interrupted();
        thread.setContextClassLoader(before);
        return new Outcome(thrown, steps);
    }

    /** Whether made-up calls end well and only compute. A test of any other could harm the machine that runs it. */
    static boolean runsPurely(ClassLoader loader, long fuel, Work work) {
        Hooks.hadEffect = false;
        return run(loader, fuel, work).thrown() == null && !Hooks.hadEffect;
    }

    /** Interrupts work that only waits. Work that spins inside a library cannot be stopped, so that ends the JVM. */
    static void watch(Thread worker) {
        Thread watchdog = new Thread(() -> {
            Work seen = null;
            long blocked = 0, started = 0;
            while (true) {
                java.util.concurrent.locks.LockSupport.parkNanos(POLL_MILLIS * 1_000_000);
                long cpu = ManagementFactory.getThreadMXBean().getThreadCpuTime(worker.getId());
                if (current == null || current != seen) {
                    seen = current;
                    blocked = 0;
                    started = cpu;
                } else if (cpu - started > BUSY_NANOS || blocked > 2 * BLOCKED_POLLS) {
                    Runtime.getRuntime().halt(3);
                } else if (worker.getState() != Thread.State.RUNNABLE && ++blocked >= BLOCKED_POLLS) {
                    Hooks.halted = true;
                    worker.interrupt();
                }
            }
        });
        watchdog.setDaemon(true);
        watchdog.start();
    }

    /** The class with its steps counted, and with no way to end the JVM. */
    static byte[] bounded(byte[] bytes) {
        return bounded(bytes, false);
    }

    /** If {@code traced}, each method also notes its name and descriptor in {@link Hooks#ENTERED}. */
    static byte[] bounded(byte[] bytes, boolean traced) {
        ClassWriter writer = new ClassWriter(0);
        new ClassReader(bytes).accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String type, String generic, String[] thrown) {
                MethodVisitor next = super.visitMethod(access, name, type, generic, thrown);
                return new Counting(new Effects(next, false), traced ? name + type : null);
            }
        }, 0);
        return writer.toByteArray();
    }

    private static final class Counting extends MethodVisitor {
        private final Set<Label> behind = new HashSet<>();
        private final String tracedName;

        Counting(MethodVisitor next, String tracedName) {
            super(Opcodes.ASM9, next);
            this.tracedName = tracedName;
        }

        @Override
        public void visitCode() {
            super.visitCode();
            tick();
            if (tracedName != null) {
                super.visitLdcInsn(tracedName);
                super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS, "enter", "(Ljava/lang/String;)V", false);
            }
        }

        @Override
        public void visitMaxs(int stack, int locals) {
            super.visitMaxs(Math.max(1, stack), locals);
        }

        @Override
        public void visitLabel(Label label) {
            behind.add(label);
            super.visitLabel(label);
        }

        @Override
        public void visitJumpInsn(int opcode, Label target) {
            if (behind.contains(target)) {
                tick();
            }
            super.visitJumpInsn(opcode, target);
        }

        @Override
        public void visitMethodInsn(int opcode, String owner, String name, String type, boolean isInterface) {
            if (owner.equals("java/lang/System") && name.equals("exit")) {
                super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS, "exit", "(I)V", false);
            } else if (owner.equals("java/lang/Runtime") && (name.equals("exit") || name.equals("halt"))) {
                super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS, "exit", "(Ljava/lang/Runtime;I)V", false);
            } else {
                super.visitMethodInsn(opcode, owner, name, type, isInterface);
            }
        }

        private void tick() {
            super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS, "tick", "()V", false);
        }
    }
}
