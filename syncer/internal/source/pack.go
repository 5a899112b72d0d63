package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// Servers send a base before its deltas. The format allows otherwise, and this much may wait in memory.
const mostWaitingBytes = 32 << 20

var errBadDelta = errors.New("it sent a malformed delta")

// unpacker streams one pack into a store. No object is ever whole in memory, and limits are checked before each is written.
type unpacker struct {
	store  *store
	limits Limits
	out    *bufio.Writer
	end    int64
	buffer []byte
	delta  *bufio.Reader

	byHash   map[plumbing.Hash]extent
	byOffset map[int64]extent
	// checked are the bases from earlier fetches that have been found whole.
	checked      map[plumbing.Hash]bool
	waiting      []waitingDelta
	waitingBytes int64
}

type waitingDelta struct {
	header packfile.ObjectHeader
	data   []byte
}

// addPack adds all of a pack or none of it.
func (s *store) addPack(pack io.Reader, limits Limits, commit plumbing.Hash) error {
	u := &unpacker{
		store: s, limits: limits, out: bufio.NewWriterSize(io.NewOffsetWriter(s.data, s.size), 64<<10), end: s.size,
		buffer: make([]byte, 32<<10), delta: bufio.NewReader(nil),
		byHash: map[plumbing.Hash]extent{}, byOffset: map[int64]extent{}, checked: map[plumbing.Hash]bool{},
	}
	err := u.unpack(packfile.NewScanner(pack))
	if err == nil {
		u.writeHead(endOfFetch, 0)
		_, _ = u.out.Write(commit[:])
		err = u.out.Flush()
	}
	if err != nil {
		_ = s.data.Truncate(s.size)
		return err
	}
	s.accept(u.byHash, commit, u.end+int64(recordHead+recordTail))
	return nil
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
	content, err := scanner.ReadObject()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if !header.Type.IsDelta() {
		return u.write(header.Offset, header.Type, header.Length, func(w io.Writer) error {
			_, err := io.CopyBuffer(w, content, u.buffer)
			return err
		})
	}
	if done, err := u.patch(header, content); done || err != nil {
		return err
	}
	if u.waitingBytes += header.Length; u.waitingBytes > mostWaitingBytes || header.Length > mostWaitingBytes {
		return errBadDelta
	}
	data, err := io.ReadAll(content)
	u.waiting = append(u.waiting, waitingDelta{*header, data})
	return err
}

func (u *unpacker) finishWaiting() error {
	// Git's own chains are at most 50 deep unless it is told otherwise.
	for round := 0; len(u.waiting) > 0; round++ {
		var left []waitingDelta
		for _, delta := range u.waiting {
			done, err := u.patch(&delta.header, bytes.NewReader(delta.data))
			if err != nil {
				return err
			}
			if !done {
				left = append(left, delta)
			}
		}
		if len(left) == len(u.waiting) || round > 250 {
			// The server takes the base to be here, so what it was told of this store was wrong.
			u.store.retire()
			return ErrDamaged
		}
		u.waiting = left
	}
	return nil
}

// patch writes the object that a delta describes, if its base is known.
func (u *unpacker) patch(header *packfile.ObjectHeader, content io.Reader) (done bool, err error) {
	base, ok, err := u.baseOf(header)
	if !ok || err != nil {
		return false, err
	}
	if err := u.out.Flush(); err != nil {
		return false, err
	}
	u.delta.Reset(content)
	baseSize, errBase := binary.ReadUvarint(u.delta)
	size, errSize := binary.ReadUvarint(u.delta)
	if errBase != nil || errSize != nil || baseSize > 1<<48 || size > 1<<48 || int64(baseSize) != base.size {
		return false, errBadDelta
	}
	return true, u.write(header.Offset, base.kind, int64(size), func(w io.Writer) error {
		return applyDelta(w, io.NewSectionReader(u.store.data, base.offset, base.size), u.delta, u.buffer)
	})
}

func (u *unpacker) baseOf(header *packfile.ObjectHeader) (base extent, ok bool, err error) {
	if header.Type == plumbing.OFSDeltaObject {
		base, ok = u.byOffset[header.OffsetReference]
		return base, ok, nil
	}
	if base, ok = u.byHash[header.Reference]; ok {
		return base, true, nil
	}
	if base, ok = u.store.find(header.Reference); !ok || u.checked[header.Reference] {
		return base, ok, nil
	}
	hasher := plumbing.NewHasher(base.kind, base.size)
	_, err = io.CopyBuffer(hasher, io.NewSectionReader(u.store.data, base.offset, base.size), u.buffer)
	if err != nil || hasher.Sum() != header.Reference {
		u.store.retire()
		return base, false, ErrDamaged
	}
	u.checked[header.Reference] = true
	return base, true, nil
}

// writeHead leaves its error to a later write or the flush, which return it too.
func (u *unpacker) writeHead(kind plumbing.ObjectType, size int64) {
	_, _ = u.out.Write(binary.BigEndian.AppendUint64([]byte{byte(kind & 0x7f)}, uint64(max(size, 0))))
}

func (u *unpacker) write(packOffset int64, kind plumbing.ObjectType, size int64, fill func(io.Writer) error) error {
	if !kind.Valid() || size < 0 {
		return errors.New("it sent a malformed object")
	}
	if size > u.limits.UnpackedBytes-(u.end-u.store.size) {
		return u.limits.errUnpacked()
	}
	u.writeHead(kind, size)
	hasher := plumbing.NewHasher(kind, size)
	exact := &exactWriter{io.MultiWriter(u.out, hasher), size}
	if err := fill(exact); err != nil {
		return err
	}
	if exact.left != 0 {
		return errWrongSize
	}
	hash, at := hasher.Sum(), extent{u.end + recordHead, size, kind}
	u.byHash[hash], u.byOffset[packOffset], u.end = at, at, at.offset+size+int64(recordTail)
	_, err := u.out.Write(hash[:])
	return err
}

var errWrongSize = errors.New("it sent an object of another size than it announced")

type exactWriter struct {
	to   io.Writer
	left int64
}

func (w *exactWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, errWrongSize
	}
	return w.to.Write(p)
}

// applyDelta follows a delta's instructions, each of which inserts its own bytes or copies a span of the base.
func applyDelta(w io.Writer, base io.ReaderAt, delta *bufio.Reader, buffer []byte) error {
	for {
		op, err := delta.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		from, size := io.Reader(delta), int64(op)
		if op&0x80 != 0 {
			var offset int64
			if offset, size, err = readSpan(op, delta); err != nil {
				return err
			}
			from = io.NewSectionReader(base, offset, size)
		}
		n, err := io.CopyBuffer(w, io.LimitReader(from, size), buffer)
		if err != nil {
			return err
		}
		if n != size || op == 0 {
			return errBadDelta
		}
	}
}

// readSpan reads four bytes of offset and three of size, each present only if its bit in op is set.
func readSpan(op byte, delta io.ByteReader) (offset, size int64, err error) {
	var packed int64
	for i := range 7 {
		if op&(1<<i) == 0 {
			continue
		}
		b, err := delta.ReadByte()
		if err != nil {
			return 0, 0, errBadDelta
		}
		packed |= int64(b) << (8 * i)
	}
	if size = packed >> 32; size == 0 {
		size = 0x10000
	}
	return packed & (1<<32 - 1), size, nil
}
