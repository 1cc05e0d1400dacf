package sums

import (
	"os"
	"time"
)

var exit, sleep = os.Exit, time.Sleep

func Add(a, b int) int {
	return a + b
}

func Double(a int) int {
	return a * 2
}

func Untested() int { return 1 }
