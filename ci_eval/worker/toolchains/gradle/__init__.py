"""Java projects that Gradle builds."""
