package worker

import (
	"encoding/gob"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

const (
	memoryCheckEvery = 10 * time.Millisecond
	// A process that has grown past this hands memory back after the job, rather than in its own time.
	trimAbove = 48 << 20
)

// ServeIfChild returns at once, unless this is a render process. Then it runs jobs until its input is closed, and exits.
func ServeIfChild() {
	if len(os.Args) != 2 || os.Args[1] != Argument {
		return
	}
	if serve() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func serve() error {
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	// Libraries print warnings, which must not get into the stream.
	os.Stdout = os.Stderr
	log.SetOutput(io.Discard)
	// Ctrl-C reaches the whole process group, and the parent decides when this one ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	ask := func(q Query) (a Answer) {
		if out.Encode(Message{Query: &q}) != nil || in.Decode(&a) != nil {
			os.Exit(1)
		}
		return a
	}
	parent := os.Getppid()
	for {
		var job Job
		if err := in.Decode(&job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		b := newBuild(job, ask)
		// Kustomize downloads through the default transport.
		http.DefaultTransport = parentTransport{b}
		stop := guard(job.MemoryBytes, parent)
		output := b.run()
		stop()
		if err := out.Encode(Message{Output: output}); err != nil {
			return err
		}
		if memoryInUse() > trimAbove {
			debug.FreeOSMemory()
		}
	}
}

// guard ends the process if it uses more than limit, or if its parent has died and so cannot end an endless job.
func guard(limit int64, parent int) (stop func()) {
	debug.SetMemoryLimit(limit / 10 * 9)
	done := make(chan struct{})
	go func() {
		tick := time.NewTicker(memoryCheckEvery)
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			if memoryInUse() > limit {
				os.Exit(ExitMemory)
			}
			if os.Getppid() != parent {
				os.Exit(1)
			}
		}
	}()
	return func() { close(done) }
}

func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64((samples[0].Value.Uint64() - samples[1].Value.Uint64()) & (1<<63 - 1))
}
