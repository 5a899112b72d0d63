package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"
	"weak"

	"headway/syncer/model"
)

const (
	// mostUnwritten is how much of the cache may wait in memory while the disk takes no writes.
	mostUnwritten = 512 << 20
	probeEvery    = 5 * time.Second
	probeSize     = 64 << 10
)

var errNoRoom = fmt.Errorf("the data directory cannot be written, and the cache has used the %s of memory that it may use instead", Size(mostUnwritten))

// disk is the cache directory. While it takes no writes, it accounts for what spools keep in memory instead.
type disk struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	contact model.Contact
	// The keys are weak because trees have no Close: a spool goes when its last tree does.
	unwritten map[weak.Pointer[spool]]int
}

func newDisk(dir string, log *slog.Logger) *disk {
	return &disk{dir: dir, log: log, unwritten: map[weak.Pointer[spool]]int{}}
}

// create makes an empty file at path, or one with no name if path is empty.
func (d *disk) create(path string) (*os.File, error) {
	if path != "" {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		return os.OpenFile(filepath.Clean(path), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	dir := filepath.Join(d.dir, "tmp")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

// hold notes that s keeps size bytes in memory because of a failed write. It returns errNoRoom if that is too much.
func (d *disk) hold(s *spool, size int, cause error) error {
	d.record(cause)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unwritten[weak.Make(s)] = size
	total := 0
	for other, size := range d.unwritten {
		if other.Value() != nil {
			total += size
		}
	}
	if total > mostUnwritten {
		return fmt.Errorf("%w: %w", errNoRoom, withoutPath(cause))
	}
	return nil
}

func (d *disk) release(s *spool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.unwritten, weak.Make(s))
}

// held returns the spools that wait for the disk.
func (d *disk) held() (spools []*spool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.unwritten, func(pointer weak.Pointer[spool], _ int) bool {
		s := pointer.Value()
		if s != nil {
			spools = append(spools, s)
		}
		return s == nil
	})
	return spools
}

// withoutPath leaves out the name of a temporary file, which would make each try look like a new fault.
func withoutPath(err error) error {
	if wrapper, ok := errors.AsType[*fs.PathError](err); ok {
		return wrapper.Err
	}
	return err
}

func (d *disk) record(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		if d.contact.Error != "" {
			d.log.Info("the data directory takes writes again")
		}
		d.contact = model.Contact{LastSuccess: time.Now()}
		return
	}
	if d.contact.Error == "" {
		d.contact.Since = time.Now()
		d.log.Warn("the data directory cannot be written, so repositories are kept in memory", "error", err)
	}
	d.contact.Error = fmt.Sprintf("the disk is full or cannot be written (%v). Syncs go on, with repositories kept in memory; make room on its volume", withoutPath(err))
}

func (d *disk) status() model.Contact {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.contact
}

// watch finds a full disk even while nothing is fetched, and writes what waits in memory once there is room.
func (d *disk) watch(ctx context.Context) {
	for {
		for _, s := range d.held() {
			_ = s.Flush() // A failure is recorded, and the spool stays held.
		}
		if len(d.held()) == 0 {
			d.record(d.probe())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeEvery):
		}
	}
}

func (d *disk) probe() error {
	file, err := d.create("")
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = file.Write(make([]byte, probeSize))
	return err
}
