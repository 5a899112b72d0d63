package render

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// sweepAfter is how long after its start a process removes the saved results that no app has asked for.
const sweepAfter = time.Hour

// savedPart is a part in its file. That is encrypted with a key which only the control cluster has, as manifests hold Secret values.
type savedPart struct {
	// Key covers the job, which is not saved.
	Key    string
	Inputs []savedInput
	Output *worker.Output
}

type savedInput struct {
	Query worker.Query
	Kind  source.Kind
	Value string
}

// savable is false for whatever holds a decrypted, looked-up or generated value, or what a plugin has printed. Those stay in memory.
func (p *part) savable() bool {
	secret := func(in input) bool { return in.query.Op == worker.DataKey || isPluginCall(in.query) }
	return p.err == nil && p.expires.IsZero() && !p.needsCluster() && len(p.output.Marks.Fields) == 0 && !slices.ContainsFunc(p.inputs, secret)
}

func (s *Session) savedPath(position int) string {
	return filepath.Join(s.renderer.options.Dir, fmt.Sprintf("%.32s-%d", digestOf(s.app.id), position))
}

// sealer is nil if nothing is saved. Another build has another key, as it may render differently.
func (c *call) sealer() cipher.AEAD {
	o := &c.renderer.options
	if o.Dir == "" || c.Settings.Access == nil || len(c.Settings.Access.Secret["server.secretkey"]) == 0 {
		return nil
	}
	// None of these fails with a key of this size.
	key, _ := hkdf.Key(sha256.New, c.Settings.Access.Secret["server.secretkey"], nil, "renders of "+o.Build, 32)
	block, _ := aes.NewCipher(key)
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}

// noteSaved reports whether the key is news.
func (c *call) noteSaved(position int, key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, known := c.app.saved[position]
	c.app.saved[position] = key
	return !known || before != key
}

// save ignores a failure, which costs one render after a restart. So does a file that is cut short.
func (c *call) save(position int, p *part) {
	if !p.savable() || !c.noteSaved(position, p.key) {
		return
	}
	sealer := c.sealer()
	if sealer == nil {
		c.noteSaved(position, "")
		return
	}
	saved := savedPart{Key: p.key, Output: p.output}
	for _, in := range p.inputs {
		saved.Inputs = append(saved.Inputs, savedInput{in.query, in.seen.kind, in.seen.value})
	}
	var plain bytes.Buffer
	if errors.Join(gob.NewEncoder(&plain).Encode(saved), os.MkdirAll(c.renderer.options.Dir, 0o700)) == nil {
		_ = os.WriteFile(c.savedPath(position), sealer.Seal(nil, nil, plain.Bytes(), []byte(c.app.id)), 0o600)
	}
}

// restore offers the session what an earlier process has saved of a source, once. Its inputs are checked like any other part's.
func (c *call) restore(position int, job worker.Job) {
	if c.app == nil {
		return
	}
	c.mu.Lock()
	_, tried := c.app.saved[position]
	c.mu.Unlock()
	if tried {
		return
	}
	c.noteSaved(position, "")
	sealed, err := os.ReadFile(c.savedPath(position))
	if err != nil || c.sealer() == nil {
		return
	}
	var saved savedPart
	if plain, err := c.sealer().Open(nil, nil, sealed, []byte(c.app.id)); err != nil || gob.NewDecoder(bytes.NewReader(plain)).Decode(&saved) != nil {
		return
	}
	p := &part{job: job, output: saved.Output, key: saved.Key, inputs: make([]input, len(saved.Inputs))}
	for i, in := range saved.Inputs {
		p.inputs[i] = input{in.Query, fingerprint{in.Kind, in.Value}}
	}
	p.job.Source = *job.Source.DeepCopy()
	for _, p.job.Helm3 = range []bool{job.Helm3, true} {
		if keyOf(p.job, p.inputs) == p.key {
			c.keep(p)
			c.noteSaved(position, p.key)
			_ = os.Chtimes(c.savedPath(position), time.Time{}, time.Now())
			return
		}
	}
}

// Discard removes what is saved of an app that has gone.
func (s *Session) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for position := range s.app.saved {
		_ = os.Remove(s.savedPath(position))
	}
}

// sweep removes the files that have not been used since a time.
func (r *Renderer) sweep(since time.Time) {
	entries, _ := os.ReadDir(r.options.Dir) // There may be none.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(since) {
			_ = os.Remove(filepath.Join(r.options.Dir, entry.Name()))
		}
	}
}
