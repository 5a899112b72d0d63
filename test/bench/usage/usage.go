// Package usage measures the CPU time and memory of processes, their descendants included.
// It reads /proc, so it needs Linux.
package usage

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// ticksPerSecond is the unit of /proc/PID/stat on every Linux.
	ticksPerSecond = 100
	mib            = 1 << 20
	samplePause    = 250 * time.Millisecond
)

// Sample is what some processes use at one moment.
type Sample struct {
	// CPU counts from their start, and includes children that have ended.
	CPU time.Duration
	// MiB is the proportional set size, in which a shared page counts once.
	MiB float64
	// ProgramMiB is the part of that which is mapped from files, chiefly the program itself.
	// The kernel can take it back at any time.
	ProgramMiB float64
}

// Of measures the processes with these ids, and their descendants.
func Of(pids ...int) (Sample, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return Sample{}, err
	}
	stats, children := map[int]procfs.ProcStat{}, map[int][]int{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil { // a process may end at any time
			stats[proc.PID], children[stat.PPID] = stat, append(children[stat.PPID], proc.PID)
		}
	}
	var sample Sample
	for todo := slices.Clone(pids); len(todo) > 0; todo = append(todo[1:], children[todo[0]]...) {
		stat := stats[todo[0]]
		sample.CPU += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * time.Second / ticksPerSecond
		memory := rollup(todo[0])
		sample.MiB += float64(memory.Pss) / mib
		sample.ProgramMiB += float64(memory.Pss-min(memory.Anonymous, memory.Pss)) / mib
	}
	return sample, nil
}

func rollup(pid int) procfs.ProcSMapsRollup {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcSMapsRollup{}
	}
	memory, _ := proc.ProcSMapsRollup() // zero if it has just ended
	return memory
}

// Peak samples memory until the returned function is called, which gives the sample with the most.
func Peak(ctx context.Context, pids ...int) (stop func() Sample) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan Sample, 1)
	go func() {
		var peak Sample
		for last := false; !last; {
			select {
			case <-ctx.Done():
				last = true
			case <-time.After(samplePause):
			}
			if sample, err := Of(pids...); err == nil && sample.MiB > peak.MiB {
				peak = sample
			}
		}
		result <- peak
	}()
	return func() Sample {
		cancel()
		return <-result
	}
}
