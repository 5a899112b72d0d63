package worker

import (
	"encoding/gob"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"headway/syncer/internal/script/isolate"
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
		stop := isolate.Guard(job.MemoryBytes, 0)
		output := b.run()
		stop()
		if err := out.Encode(Message{Output: output}); err != nil {
			return err
		}
		isolate.Trim()
	}
}
