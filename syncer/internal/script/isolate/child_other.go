//go:build !linux

package isolate

import "time"

// capMemory leaves the limit to Guard.
func capMemory(int64) {}

var started = time.Now()

// CPUUsed takes the clock for processor time.
func CPUUsed() time.Duration { return time.Since(started) }
