/** The functions that the topologies pass to their steps. functions_test.go has the same. */
final class Functions {
    static String letter(String v) {
        return v == null || v.startsWith("x") ? null : v.substring(0, Math.min(v.length(), 1));
    }

    static boolean notB(Object key, String v) {
        return v == null || !v.startsWith("b");
    }

    static String pair(String a, String b) {
        return "(" + Reference.show(a) + "," + Reference.show(b) + ")";
    }

    static String add(String key, String v, String sum) {
        return sum + "+" + Reference.show(v);
    }

    static String subtract(String key, String v, String sum) {
        return sum + "-" + Reference.show(v);
    }

    static String mergeSums(String key, String sum, String other) {
        return sum + "[" + other + "]";
    }

    static String addOrClear(String key, String v, String sum) {
        return v != null && letter(v) == null ? null : add(key, v, sum);
    }

    static String combine(String sum, String v) {
        return Reference.show(sum) + "*" + Reference.show(v);
    }
}
