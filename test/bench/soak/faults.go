package soak

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/scope"
)

// fault is something that goes wrong. Its start returns how to end it, or nil if it is over at once.
type fault struct {
	name  string
	kills bool
	start func(*campaign) (end func())
}

type runningFault struct {
	until int // a step
	end   func()
}

var faults = []fault{
	{"kill -9", true, func(c *campaign) func() { return c.kill(func() {}) }},
	{"damaged cache", true, func(c *campaign) func() { return c.kill(c.damageCache) }},
	{"failover after SIGTERM", true, func(c *campaign) func() { return c.failOver(true) }},
	{"failover after kill -9", true, func(c *campaign) func() { return c.failOver(false) }},
	{"settings removed", false, (*campaign).removeSettings},
	{"full disk", false, (*campaign).fillDisk},
	{"API server restart", false, func(c *campaign) func() {
		scope.Check(c.t, c.Cluster.Restart(c.t.Context()))
		return nil
	}},
	{"cluster cut", false, func(c *campaign) func() { return c.writer().Proxy.Cut(faultproxy.All).End }},
	{"cluster hung", false, func(c *campaign) func() { return c.writer().Proxy.Hang(faultproxy.All).End }},
	{"git cut", false, func(c *campaign) func() { return c.gitHost.Cut(faultproxy.All).End }},
	{"git hung", false, func(c *campaign) func() { return c.gitHost.Hang(faultproxy.All).End }},
	{"lost replies", false, func(c *campaign) func() {
		return c.writer().Proxy.LoseReply(faultproxy.Verb("create", "patch", "delete"), 10).End
	}},
	{"errors", false, func(c *campaign) func() {
		code := pick(c, http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable)
		return c.writer().Proxy.FailNext(faultproxy.All, code, 20).End
	}},
	{"lost events", false, func(c *campaign) func() { return c.writer().Proxy.DropEvents(faultproxy.Watches(), nil).End }},
	{"late events", false, func(c *campaign) func() { return c.writer().Proxy.DelayEvents(faultproxy.Watches(), 2*time.Second).End }},
	{"silent watches", false, func(c *campaign) func() {
		c.writer().Proxy.Silence(faultproxy.Watches())
		return nil
	}},
}

// replicaFaults last longer than the others, so that many outlast a Lease.
var replicaFaults = []fault{
	{"frozen", true, func(c *campaign) func() { return c.freeze() }},
	{"frozen", true, func(c *campaign) func() { return c.freeze() }},
	{"dead for long", true, func(c *campaign) func() { return c.failOver(false) }},
	{"PostgreSQL restart", false, func(c *campaign) func() {
		if !c.database.Running() {
			return nil
		}
		c.database.Stop()
		return c.database.Start
	}},
}

// startFault draws from a shuffled deck, so that even a short campaign meets many kinds.
func (c *campaign) startFault(step int, mayKill bool) {
	if len(c.deck) == 0 {
		if c.deck = slices.Clone(faults); c.Replicas > 0 {
			c.deck = append(c.deck, replicaFaults...)
		}
		c.random.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
	}
	f, steps := c.deck[0], 1+c.random.IntN(c.FaultEvery*3/2)
	if c.deck = c.deck[1:]; f.kills && !mayKill {
		return
	}
	if slices.ContainsFunc(replicaFaults, func(long fault) bool { return long.name == f.name }) {
		steps += c.FaultEvery * 3 / 2
	}
	c.note(f.name, fmt.Sprint("process ", c.writes.Load()))
	if end := f.start(c); end != nil {
		c.running = append(c.running, runningFault{step + steps, end})
	}
}

func (c *campaign) endFaults(step int) {
	c.running = slices.DeleteFunc(c.running, func(f runningFault) bool {
		if f.until <= step {
			f.end()
		}
		return f.until <= step
	})
}

func (c *campaign) kill(meanwhile func()) func() {
	c.writer().Kill()
	meanwhile()
	c.writer().Launch()
	return nil
}

// damageCache empties, cuts short, garbles or removes about half the files of the cache.
func (c *campaign) damageCache() {
	err := filepath.WalkDir(filepath.Join(c.writer().DataDir, "cache"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 {
			return err
		}
		switch c.damage.IntN(8) {
		case 0:
			return os.Remove(path)
		case 1:
			data = nil
		case 2:
			data = data[:len(data)/2]
		case 3:
			data[c.damage.IntN(len(data))] ^= 0xff
		default:
			return nil
		}
		return errors.Join(os.Remove(path), os.WriteFile(path, data, 0o600)) // git's files are read-only
	})
	if !errors.Is(err, fs.ErrNotExist) {
		scope.Check(c.t, err)
	}
}

// fillDisk makes every write of Headway's to a file fail.
func (c *campaign) fillDisk() func() {
	process := c.writer().Process()
	scope.Check(c.t, forbidFileWrites(process.PID(), true))
	done := c.witness.excuse()
	return func() {
		if !process.Ended() {
			scope.Check(c.t, forbidFileWrites(process.PID(), false))
		}
		done()
	}
}
