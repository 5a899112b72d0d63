package isolate

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

const (
	// ExitMemory is the exit code of a process that Guard ended for its memory.
	ExitMemory = 86
	exitCPU    = 87

	checkEvery = 10 * time.Millisecond
	// A process that has grown past this hands memory back after its work, rather than in its own time.
	trimAbove = 48 << 20
	// maxErrorBytes cuts an error, which may quote a value of any size.
	maxErrorBytes = 4096
)

// parent is the process that started this one.
var parent = os.Getppid()

// serve is the whole life of a child.
func serve(limits Limits, run func(request []byte) ([]byte, error)) {
	in, out := gob.NewDecoder(bufio.NewReader(os.Stdin)), gob.NewEncoder(os.Stdout)
	// Libraries print warnings, which must not get into the stream, nor fill a pipe that nobody reads.
	os.Stdout, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	log.SetOutput(io.Discard)
	// Ctrl-C reaches the whole process group, and the parent decides when this one ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	capMemory(limits.MemoryBytes)

	var result answer // The first one says that the process is ready.
	for out.Encode(result) == nil {
		Trim()
		var request []byte
		if in.Decode(&request) != nil {
			break
		}
		stop := Guard(limits.MemoryBytes, limits.CPU)
		data, err := recovering(run, request)
		stop()
		switch {
		case err != nil:
			result = answer{Data: fmt.Appendf(nil, "%.*s", maxErrorBytes, err), Failed: true}
		case len(data) > limits.OutputBytes:
			result = answer{Data: fmt.Appendf(nil, "gave a result over the limit of %d MiB", limits.OutputBytes>>20), Failed: true}
		default:
			result = answer{Data: data}
		}
	}
	os.Exit(0)
}

func recovering(run func([]byte) ([]byte, error), request []byte) (data []byte, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panicked: %v", value)
		}
	}()
	return run(request)
}

// Guard ends this process if it passes a limit before stop is called, or if its parent dies and so cannot end it.
// A cpu of zero is no limit.
func Guard(memoryBytes int64, cpu time.Duration) (stop func()) {
	debug.SetMemoryLimit(memoryBytes / 10 * 9)
	began, done := CPUUsed(), make(chan struct{})
	go func() {
		tick := time.NewTicker(checkEvery)
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			switch {
			case memoryInUse() > memoryBytes:
				os.Exit(ExitMemory)
			case cpu > 0 && CPUUsed()-began > cpu:
				os.Exit(exitCPU)
			case os.Getppid() != parent:
				os.Exit(1)
			}
		}
	}()
	return func() { close(done) }
}

// Trim hands memory back to the system, if this process holds much.
func Trim() {
	if memoryInUse() > trimAbove {
		debug.FreeOSMemory()
	}
}

func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64((samples[0].Value.Uint64() - samples[1].Value.Uint64()) & (1<<63 - 1))
}
