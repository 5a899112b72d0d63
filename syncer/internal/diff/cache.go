package diff

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	cacheFile = "verdicts"
	saveEvery = 5 * time.Second
	// keepUnused is how long a verdict that no comparison asks for is kept.
	keepUnused = 6 * time.Hour
	// maxVerdicts is where verdicts start to go sooner, so that an object that churns cannot fill the memory.
	maxVerdicts = 100_000
)

// verdict is the outcome of one examination. Its exported fields are saved.
type verdict struct {
	Status  api.SyncCode
	Checked bool
	Drift   []model.FieldChange
	// Unknown are the fields of the manifest that the API server leaves out.
	Unknown []string

	rejected, noDryRun, failed error
	// retry is set when the verdict may change with no change to the object, and tries counts how often it has not.
	retry time.Time
	tries int
	// at is when the API server was asked. It is zero after a restart.
	at time.Time
}

// kept is a verdict in the cache. Nearly all are a plain Synced, and need no more than their time.
type kept struct {
	used    int64
	verdict *verdict
}

var synced = &verdict{Status: api.Synced, Checked: true}

// Cache holds verdicts under keyed hashes, from which no manifest or Secret can be told.
type Cache struct {
	path   string
	secret []byte
	// below, if set, is read and never written.
	below *Cache

	mu       sync.Mutex
	verdicts map[digest]kept
	heals    map[healKey]heals
	dirty    bool
}

type savedCache struct {
	Secret []byte
	Synced []digest
	Others map[digest]verdict
}

// OpenCache reads the verdicts in dir. A file that is missing or damaged gives an empty cache.
func OpenCache(dir string) (*Cache, error) {
	c := &Cache{path: filepath.Join(dir, cacheFile), secret: []byte(rand.Text()), verdicts: map[digest]kept{}, heals: map[healKey]heals{}}
	if saved, ok := load(c.path); ok {
		c.secret = saved.Secret
		now := time.Now().Unix()
		for _, key := range saved.Synced {
			c.verdicts[key] = kept{now, synced}
		}
		for key, v := range saved.Others {
			c.verdicts[key] = kept{now, &v}
		}
	}
	return c, nil
}

func load(path string) (saved savedCache, ok bool) {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < sha256.Size || sha256.Sum256(data[sha256.Size:]) != [sha256.Size]byte(data) {
		return saved, false
	}
	return saved, gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(&saved) == nil
}

// Run saves the cache when it has changed, and once more when ctx ends.
// A cache that cannot be saved costs only dry runs after a restart, so that is tried again and is no error.
func (c *Cache) Run(ctx context.Context) error {
	for last := false; !last; {
		select {
		case <-time.After(saveEvery):
		case <-ctx.Done():
			last = true
		}
		if saved, changed := c.snapshot(); changed && c.save(saved) != nil {
			c.mu.Lock()
			c.dirty = true
			c.mu.Unlock()
		}
	}
	return nil
}

func (c *Cache) snapshot() (savedCache, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.dirty {
		return savedCache{}, false
	}
	c.dirty = false
	c.expire()
	saved := savedCache{Secret: c.secret, Others: map[digest]verdict{}}
	for key, entry := range c.verdicts {
		if entry.verdict == synced {
			saved.Synced = append(saved.Synced, key)
		} else if entry.verdict.retry.IsZero() {
			saved.Others[key] = *entry.verdict
		}
	}
	return saved, true
}

func (c *Cache) expire() {
	age := keepUnused
	if len(c.verdicts) > maxVerdicts {
		age = 10 * time.Minute
	}
	oldest := time.Now().Add(-age).Unix()
	maps.DeleteFunc(c.verdicts, func(_ digest, entry kept) bool { return entry.used < oldest })
	maps.DeleteFunc(c.heals, func(_ healKey, h heals) bool { return h.over() })
}

func (c *Cache) save(saved savedCache) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(saved); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.path), 0o700); err != nil {
		return err
	}
	sum, temp := sha256.Sum256(body.Bytes()), c.path+".new"
	if err := os.WriteFile(temp, append(sum[:], body.Bytes()...), 0o600); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return os.Rename(temp, c.path)
}

// Scratch returns a cache that knows what c does, and keeps what it learns to itself.
func (c *Cache) Scratch() *Cache {
	return &Cache{secret: c.secret, below: c, verdicts: map[digest]kept{}, heals: map[healKey]heals{}}
}

func (c *Cache) verdict(key digest) (verdict, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.verdicts[key]
	if !ok && c.below != nil {
		return c.below.verdict(key)
	} else if !ok {
		return verdict{}, false
	}
	c.verdicts[key] = kept{time.Now().Unix(), entry.verdict}
	return *entry.verdict, true
}

func (c *Cache) keep(key digest, v verdict) {
	if key == (digest{}) {
		return
	}
	entry := kept{time.Now().Unix(), synced}
	if v.Status != api.Synced || !v.Checked || len(v.Unknown) > 0 {
		entry.verdict = &v
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdicts[key], c.dirty = entry, true
}
