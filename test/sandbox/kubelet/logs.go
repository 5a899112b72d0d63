package kubelet

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	logTick = time.Second
	// keptTicks stands in for log rotation.
	keptTicks = 500
)

type logLine struct {
	at   time.Time
	text string
}

// log returns what a run has printed by now: its greeting, a line each second, and its last words.
func (r run) log(now time.Time) []logLine {
	lines := []logLine{{r.started, "starting " + r.image}}
	for text := range strings.Lines(r.greeting) {
		lines = append(lines, logLine{r.started, strings.TrimSuffix(text, "\n")})
	}
	ticks := int(cmp.Or(r.ended, now).Sub(r.started) / logTick)
	for i := max(1, ticks-keptTicks); i <= ticks; i++ {
		lines = append(lines, logLine{r.started.Add(time.Duration(i) * logTick), fmt.Sprintf("running for %ds", i)})
	}
	if !r.ended.IsZero() && r.greeting == "" {
		lines = append(lines, logLine{r.ended, fmt.Sprintf("exiting with status %d", r.exitCode)})
	}
	return lines
}

func (k *kubelet) serveLogs(w http.ResponseWriter, req *http.Request) {
	podName, query := req.PathValue("pod"), req.URL.Query()
	k.mu.Lock()
	p := k.pods[req.PathValue("namespace")+"/"+podName]
	k.mu.Unlock()
	if p == nil {
		http.Error(w, fmt.Sprintf("pod %q does not exist", podName), http.StatusNotFound)
		return
	}
	r, err := p.runToLog(podName, req.PathValue("container"), query.Get("previous") == "true")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	tail, err := strconv.Atoi(query.Get("tailLines"))
	if err != nil {
		tail = -1
	}
	var sent time.Time
	for ; ; tail = -1 {
		p.mu.Lock()
		state := *r
		p.mu.Unlock()
		all := state.log(time.Now())
		lines := all[len(all):]
		if i := slices.IndexFunc(all, func(l logLine) bool { return l.at.After(sent) }); i >= 0 {
			lines, sent = all[i:], all[len(all)-1].at
		}
		if tail >= 0 {
			lines = lines[max(0, len(lines)-tail):]
		}
		if writeLines(w, lines, query.Get("timestamps") == "true") != nil || query.Get("follow") != "true" || !state.ended.IsZero() {
			return
		}
		select {
		case <-req.Context().Done():
			return
		case <-time.After(logTick / 4):
		}
	}
}

func writeLines(w http.ResponseWriter, lines []logLine, timestamps bool) error {
	w.Header().Set("Content-Type", "text/plain")
	for _, line := range lines {
		if timestamps {
			line.text = line.at.UTC().Format(time.RFC3339Nano) + " " + line.text
		}
		if _, err := fmt.Fprintln(w, line.text); err != nil {
			return err
		}
	}
	return http.NewResponseController(w).Flush()
}

func (p *sandboxPod) runToLog(podName, name string, previous bool) (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.containers, func(c *container) bool { return c.spec.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("container %q in pod %q is not available", name, podName)
	}
	c := p.containers[i]
	runs := c.runs
	// While it waits to restart, the last run is both the current log and the previous one.
	if previous && len(runs) > 0 && c.waiting.Reason == "" {
		runs = runs[:len(runs)-1]
	}
	switch {
	case len(runs) > 0:
		return runs[len(runs)-1], nil
	case previous:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", name, podName)
	}
	words := map[string]string{errImagePull: "image can't be pulled", imagePullBackOff: "trying and failing to pull image"}
	return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, podName, cmp.Or(words[c.waiting.Reason], c.waiting.Reason, "ContainerCreating"))
}
