package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// gcPercent also scales the heap at which Go first collects, from 4 MB to 1 MB.
// The daemon keeps little and mostly sleeps, so collecting often costs it little.
const gcPercent = 25

// saveMemory tunes the runtime for a small process that runs on every node. Go's
// own variables win if they are set.
func saveMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1) // Each processor has its own cache of memory, and a node may have hundreds.
	}
}
