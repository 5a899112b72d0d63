package render

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// keptPerSource allows for an operation on one commit while the app is compared with the next.
const keptPerSource = 2

// Error is a fault in what a source holds, or in its options. Only a change to one of them fixes it.
type Error struct {
	// Type is empty if the render ended before that was known.
	Type api.SourceType
	// Text names the file and line where there is one, and holds no Secret value.
	Text string
	// Withheld means that a Trusted render might succeed.
	Withheld bool
}

func (e *Error) Error() string { return e.Text }

// part is what one source rendered to, or why it did not, with all that the render read.
type part struct {
	job    worker.Job
	inputs []input
	output *worker.Output
	err    error
	// expires is set if the same inputs might not fail again.
	expires time.Time
	key     string

	// resolved is what the part was last deployed as, if it needs the cluster. The session's lock guards it.
	resolved *resolved
}

func (c *call) job(position int) worker.Job {
	s, o := c.Sources[position], c.renderer.options
	s.TargetRevision = ""
	return worker.Job{
		Source: s, AppName: c.App.Name, AppID: c.appID(), Namespace: c.App.Spec.Destination.Namespace,
		KustomizeBuildOptions: c.Settings.KustomizeBuildOptions, ValueSchemes: c.Settings.HelmValueSchemes,
		HelmOff: c.Settings.HelmOff, KustomizeOff: c.Settings.KustomizeOff, JsonnetOff: c.Settings.JsonnetOff, Helm3: c.Helm3,
		MemoryBytes: o.MemoryBytes, ManifestBytes: o.ManifestBytes, UnpackedBytes: c.renderer.hub.Limits().UnpackedBytes,
	}
}

// part returns a source's render, which may have failed.
func (c *call) part(ctx context.Context, position int) (*part, error) {
	job := c.job(position)
	p, err := c.kept(ctx, position, job)
	if p == nil && err == nil {
		if err := c.takeTurn(ctx); err != nil {
			return nil, err
		}
		defer func() { <-c.turn }()
		c.restore(position, job)
		if p, err = c.kept(ctx, position, job); p == nil && err == nil {
			p, err = c.build(ctx, position, job)
		}
	}
	if err != nil {
		return nil, err
	}
	c.keep(p)
	return p, nil
}

func (c *call) takeTurn(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// kept returns a part whose inputs are all as they were, if there is one.
func (c *call) kept(ctx context.Context, position int, job worker.Job) (*part, error) {
	if c.Hard {
		return nil, nil
	}
	c.mu.Lock()
	parts := slices.DeleteFunc(slices.Clone(c.parts), func(p *part) bool {
		return !p.expires.IsZero() && time.Now().After(p.expires) || !sameJob(p.job, job)
	})
	c.mu.Unlock()
	for _, p := range parts {
		holds, err := c.inputsOf(position).unchanged(ctx, p.inputs)
		if err != nil {
			return nil, err
		}
		if holds {
			c.renderer.hits.Add(1)
			return p, nil
		}
	}
	return nil, nil
}

// sameJob takes a job that has also asked about Helm 3 for one that does not.
func sameJob(done, wanted worker.Job) bool {
	done.Helm3 = done.Helm3 && wanted.Helm3
	return reflect.DeepEqual(&done, &wanted)
}

// unchanged asks again, in order, so it reaches an input only if the render itself would.
func (in *inputs) unchanged(ctx context.Context, asked []input) (bool, error) {
	for _, before := range asked {
		seen, _, _, err := in.look(ctx, before.query)
		if err != nil || seen != before.seen {
			return false, err
		}
	}
	return true, nil
}

func (c *call) keep(p *part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	others := slices.DeleteFunc(c.parts, func(other *part) bool { return other == p || other.key == p.key })
	c.parts = slices.Insert(others, 0, p)
	// A preview of one source must not push out the parts of an app that has several.
	most := keptPerSource * max(len(c.Sources), len(c.App.Spec.Sources))
	c.parts = slices.Delete(c.parts, min(len(c.parts), most), len(c.parts))
}

// build renders a source. An input that is slow to come is waited for outside the pool, and the render begun again.
func (c *call) build(ctx context.Context, position int, job worker.Job) (*part, error) {
	job.Source = *job.Source.DeepCopy()
	for {
		c.mu.Lock()
		wasSlow := c.wasSlow
		c.mu.Unlock()
		r, began := &recorder{inputs: c.inputsOf(position)}, time.Now()
		output, err := c.renderer.pool.run(ctx, job, wasSlow, func(q worker.Query) worker.Answer { return r.answer(ctx, q) })
		exhausted, _ := errors.AsType[*exhaustedError](err)
		c.mu.Lock()
		c.wasSlow = errors.Is(err, errSlow) || exhausted != nil || wasSlow && (r.pending != nil || time.Since(began) > slowAfter)
		c.mu.Unlock()
		switch {
		case errors.Is(err, errSlow) || errors.Is(err, errGone):
			continue
		case err != nil && exhausted == nil:
			return nil, err
		case r.pending != nil:
			if r.err = r.await(ctx); r.err == nil {
				continue
			}
			r.asked = append(r.asked, input{*r.pending, failed})
		}
		if ctx.Err() != nil || errors.Is(r.err, source.ErrDamaged) {
			return nil, errors.Join(ctx.Err(), r.err)
		}
		c.renderer.renders.Add(1)
		return c.newPart(job, r, output, exhausted), nil
	}
}

func (c *call) newPart(job worker.Job, r *recorder, output *worker.Output, exhausted *exhaustedError) *part {
	p := &part{job: job, inputs: slices.Clip(r.asked), output: output, err: r.err, key: keyOf(job, r.asked)}
	switch {
	case p.err != nil:
	case exhausted != nil:
		where := job.Source.Path + job.Source.Chart
		p.err, p.expires = &Error{Text: fmt.Sprintf("%s: %v", where, exhausted)}, time.Now().Add(exhausted.retry)
		c.renderer.options.Log.Warn("a render was stopped", "app", c.appID(), "error", exhausted)
		time.AfterFunc(exhausted.retry, c.notify)
	case output.Err != "":
		p.err = &Error{Type: output.Type, Text: output.Err, Withheld: c.withheld}
	}
	if r.pluginFailed && p.expires.IsZero() {
		p.expires = time.Now().Add(retryCrashed)
		time.AfterFunc(retryCrashed, c.notify)
	}
	return p
}

func keyOf(job worker.Job, asked []input) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(job) // A Job has nothing that JSON cannot hold.
	for _, in := range asked {
		_, _ = fmt.Fprintf(sum, "%d %d %q %v %d %q\n", in.query.Op, in.query.Tree, in.query.Path, in.query.Spec, in.seen.kind, in.seen.value)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func digestOf(texts ...string) string {
	sum := sha256.New()
	for _, text := range texts {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
