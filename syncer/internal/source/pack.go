package source

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// Servers send a base before its deltas. The format allows otherwise, and this much may wait.
	mostWaitingBytes = 32 << 20
	// mostRecentBytes is how much content stays at hand for the deltas that follow it.
	mostRecentBytes = 16 << 20
)

// unpacker streams one pack into a batch. No large object is ever whole in memory, and limits are checked before each is written.
type unpacker struct {
	store  *store
	batch  *batch
	limits Limits
	reader objectReader
	delta  *bufio.Reader

	byOffset                            map[int64]plumbing.Hash
	waiting                             []waitingDelta
	unpacked, waitingBytes, recentBytes int64
}

type waitingDelta struct {
	header packfile.ObjectHeader
	data   *spool
}

// addPack adds all of a pack or none of it. Other packs may be added meanwhile.
func (s *store) addPack(pack io.Reader, limits Limits, commit plumbing.Hash) error {
	b := newBatch(s.disk)
	defer b.data.close()
	if err := s.unpack(pack, limits, b); err != nil {
		return err
	}
	return s.add(b, commit)
}

// unpack fills b with the objects of a pack that the store lacks.
func (s *store) unpack(pack io.Reader, limits Limits, b *batch) error {
	u := &unpacker{store: s, batch: b, limits: limits, delta: bufio.NewReader(nil), byOffset: map[int64]plumbing.Hash{}}
	u.reader = objectReader{disk: s.disk, locate: u.find, recent: map[plumbing.Hash][]byte{}}
	err := u.unpack(packfile.NewScanner(pack))
	if errors.Is(err, ErrDamaged) {
		s.retire()
	}
	return err
}

// find prefers the batch, as its depths count from its own records.
func (u *unpacker) find(hash plumbing.Hash) (located, bool) {
	if at, ok := u.batch.find(hash); ok {
		return at, true
	}
	return u.store.find(hash)
}

func (u *unpacker) unpack(scanner *packfile.Scanner) error {
	_, count, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("it sent no pack: %w", err)
	}
	if int64(count) > u.limits.Files {
		return u.limits.errFiles()
	}
	for range count {
		if err := u.next(scanner); err != nil {
			return err
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return err
	}
	return u.finishWaiting()
}

func (u *unpacker) next(scanner *packfile.Scanner) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if !header.Type.Valid() || header.Length < 0 {
		return errors.New("it sent a malformed object")
	}
	sent, err := scanner.ReadObject()
	if err != nil {
		return err
	}
	defer func() { _ = sent.Close() }()
	data, err := u.receive(header.Length, func(w io.Writer) error {
		_, err := io.CopyBuffer(w, sent, u.batch.buffer)
		return err
	})
	if err != nil {
		return err
	}
	if !header.Type.IsDelta() {
		defer data.close()
		return u.keep(header.Offset, header.Type, data, func(hash plumbing.Hash) error { return u.batch.addWhole(hash, header.Type, data) })
	}
	if done, err := u.patch(header, data); done || err != nil {
		data.close()
		return err
	}
	if u.waitingBytes += header.Length; u.waitingBytes > mostWaitingBytes {
		return errBadDelta
	}
	u.waiting = append(u.waiting, waitingDelta{*header, data})
	return nil
}

// receive returns the size bytes that fill writes, if they are within the limit.
func (u *unpacker) receive(size int64, fill func(io.Writer) error) (*spool, error) {
	if size > u.limits.UnpackedBytes-u.unpacked {
		return nil, u.limits.errUnpacked()
	}
	u.unpacked += size
	content := u.store.disk.newBuffer(size)
	if err := writeExactly(content, size, fill); err != nil {
		content.close()
		return nil, err
	}
	return content, nil
}

func (u *unpacker) finishWaiting() error {
	// Git's own chains are at most 50 deep unless it is told otherwise.
	for round := 0; len(u.waiting) > 0; round++ {
		var left []waitingDelta
		for _, delta := range u.waiting {
			done, err := u.patch(&delta.header, delta.data)
			if err != nil {
				return err
			}
			if !done {
				left = append(left, delta)
			}
		}
		if len(left) == len(u.waiting) || round > 250 {
			// The server takes the base to be here, so what it was told of this store was wrong.
			return ErrDamaged
		}
		u.waiting = left
	}
	return nil
}

// patch adds the object that a delta describes, if its base is known.
func (u *unpacker) patch(header *packfile.ObjectHeader, delta *spool) (done bool, err error) {
	baseHash := header.Reference
	if header.Type == plumbing.OFSDeltaObject {
		baseHash = u.byOffset[header.OffsetReference]
	}
	base, ok := u.find(baseHash)
	if !ok {
		return false, nil
	}
	baseContent, err := u.reader.open(base)
	if err != nil {
		return false, err
	}
	defer baseContent.close()
	u.remember(base.hash, baseContent)
	u.delta.Reset(delta.reader())
	size, err := deltaSize(u.delta, base.size)
	if err != nil {
		return false, err
	}
	content, err := u.receive(size, func(w io.Writer) error { return applyDelta(w, baseContent, u.delta, u.batch.buffer) })
	if err != nil {
		return false, err
	}
	defer content.close()
	return true, u.keep(header.Offset, base.kind, content, func(hash plumbing.Hash) error { return u.batch.addDelta(hash, content, base, delta) })
}

// keep calls add unless the object is at hand already.
func (u *unpacker) keep(packOffset int64, kind plumbing.ObjectType, content *spool, add func(plumbing.Hash) error) error {
	hash, err := hashOf(kind, content)
	if err != nil {
		return err
	}
	u.byOffset[packOffset] = hash
	u.remember(hash, content)
	if _, known := u.find(hash); known {
		return nil
	}
	return add(hash)
}

func (u *unpacker) remember(hash plumbing.Hash, content *spool) {
	if _, known := u.reader.recent[hash]; known || content.size() > largestInMemory {
		return
	}
	if u.recentBytes += content.size(); u.recentBytes > mostRecentBytes {
		clear(u.reader.recent)
		u.recentBytes = content.size()
	}
	if data, err := content.bytes(); err == nil {
		u.reader.recent[hash] = data
	}
}
