package words

import (
	"os"
	"testing"
)

func Test_shouts(t *testing.T) {
	if Shout("a") != "A" {
		t.Fail()
	}
}

func Test_sees_env(t *testing.T) {
	if os.Getenv("TALLY") != "a=b" {
		t.Fail()
	}
}

func Test_starts_clean(t *testing.T) {
	for _, path := range []string{"litter", os.TempDir() + "/litter"} {
		if err := os.Mkdir(path, 0o700); err != nil {
			t.Error(err)
		}
	}
}
