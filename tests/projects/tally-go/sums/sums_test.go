package sums

import "testing"

func expect(t *testing.T, got, wanted int) {
	if got != wanted {
		t.Errorf("got %d", got)
	}
}

func Test_adds(t *testing.T)       { expect(t, Add(2, 3), 5) }
func Test_adds_zero(t *testing.T)  { expect(t, Add(2, 0), 2) }
func Test_doubles(t *testing.T)    { expect(t, Double(4), 8) }
func Test_is_skipped(t *testing.T) { t.Skip() }

// Last, as a panic ends the tests of its package.
func Test_already_fails(t *testing.T) { println("noise"); panic("it does") }
