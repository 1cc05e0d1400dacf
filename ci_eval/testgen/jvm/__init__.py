"""The optimizer on Maven projects, with JUnit 5, JaCoCo and PIT."""
