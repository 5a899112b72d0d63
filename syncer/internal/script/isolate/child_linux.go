package isolate

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

// capMemory has the kernel refuse what Guard would see too late: one allocation of many times the limit.
func capMemory(limit int64) {
	// If the machine runs out all the same, the kernel should pick this process.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	statm, _ := os.ReadFile("/proc/self/statm")
	var pages int64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return // Guard alone remains.
	}
	// Go takes address space 64 MiB at a time, and never gives back what a growing value has moved out of.
	room := 2*limit + 128<<20
	if info, ok := debug.ReadBuildInfo(); !ok || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		room *= 4 // For the race detector's shadow memory.
	}
	size := uint64(pages*int64(os.Getpagesize()) + room)
	_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: size, Max: size}) // It fails only under a lower limit.
}

// CPUUsed is the processor time that this process has taken.
func CPUUsed() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
