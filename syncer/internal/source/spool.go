package source

import (
	"io"
	"os"
	"sync"
)

const (
	// spoolChunk is how much a spool gathers before each write.
	spoolChunk = 256 << 10
	// largestInMemory is the size up to which content that is soon let go stays off the disk.
	largestInMemory = 8 << 20
)

// spool is bytes that grow at their end. They are kept in a file, and in memory as far as the disk refuses them,
// so a full disk fails no download. It is safe for one writer and many readers.
type spool struct {
	disk *disk

	mu sync.RWMutex
	// path is empty for a file that has no name, and so goes when the spool does.
	path    string
	file    *os.File
	written int64
	// tail follows what is written.
	tail    []byte
	flushAt int
	held    bool
}

func (d *disk) newSpool() *spool { return &spool{disk: d, flushAt: spoolChunk} }

// newBuffer returns a spool for content of a known size that is soon let go.
func (d *disk) newBuffer(size int64) *spool {
	if size > largestInMemory {
		return d.newSpool()
	}
	return &spool{disk: d, tail: make([]byte, 0, max(size, 0)), flushAt: largestInMemory + 1}
}

// openSpool continues the file at path, or starts a new one if that cannot be opened.
func (d *disk) openSpool(path string) *spool {
	for _, earlier := range d.held() {
		// It would write its tail over what the new spool adds.
		if earlier.name() == path {
			earlier.unlink()
		}
	}
	s := &spool{disk: d, path: path, flushAt: spoolChunk}
	if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
		s.file = file
		s.written, _ = file.Seek(0, io.SeekEnd)
	}
	return s
}

// Write fails only with errNoRoom.
func (s *spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tail = append(s.tail, p...); len(s.tail) < s.flushAt {
		return len(p), nil
	}
	return len(p), s.flush()
}

// Flush moves what is in memory to the disk, if it can. It fails only with errNoRoom.
func (s *spool) Flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.flush()
	if len(s.tail) == 0 {
		s.tail = nil
	}
	return err
}

func (s *spool) flush() (err error) {
	if s.file == nil && len(s.tail) > 0 {
		s.file, err = s.disk.create(s.path)
	}
	left := s.tail
	for err == nil && len(left) > 0 {
		chunk := left[:min(len(left), spoolChunk)]
		if _, err = s.file.WriteAt(chunk, s.written); err == nil {
			s.written, left = s.written+int64(len(chunk)), left[len(chunk):]
		}
	}
	if err != nil {
		s.tail, s.held, s.flushAt = left, true, len(left)+spoolChunk
		return s.disk.hold(s, len(left), err)
	}
	s.tail, s.flushAt = s.tail[:0], spoolChunk
	s.release()
	return nil
}

func (s *spool) release() {
	if s.held {
		s.held = false
		s.disk.release(s)
	}
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if offset < s.written {
		if n, err = s.file.ReadAt(p[:min(int64(len(p)), s.written-offset)], offset); err != nil {
			return n, err
		}
	}
	if at := offset + int64(n) - s.written; at >= 0 && at < int64(len(s.tail)) {
		n += copy(p[n:], s.tail[at:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (s *spool) size() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.written + int64(len(s.tail))
}

func (s *spool) reader() *io.SectionReader { return io.NewSectionReader(s, 0, s.size()) }

// bytes returns all of the content, which must not be changed.
func (s *spool) bytes() ([]byte, error) {
	s.mu.RLock()
	tail, written := s.tail, s.written
	s.mu.RUnlock()
	if written == 0 {
		return tail, nil
	}
	data := make([]byte, written+int64(len(tail)))
	_, err := s.ReadAt(data, 0)
	return data, err
}

// truncate drops all but the first size bytes.
func (s *spool) truncate(size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size < s.written {
		_ = s.file.Truncate(size) // What stays is written over, or is dropped by the next scan.
		s.written = size
	}
	s.tail = append([]byte(nil), s.tail[:size-s.written]...)
	if len(s.tail) == 0 {
		s.release()
	}
}

func (s *spool) name() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.path
}

// unlink gives up the file's name. The content stays readable.
func (s *spool) unlink() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path != "" {
		_ = os.Remove(s.path)
		s.path = ""
	}
}

// close frees the disk and the memory now, rather than at a garbage collection.
func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close()
	}
	s.file, s.written, s.tail = nil, 0, nil
	s.release()
}
