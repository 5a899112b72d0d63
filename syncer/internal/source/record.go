package source

import (
	"bufio"
	"compress/flate"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// In a store's file, a record is:
//
//	1 byte    the object's type, with the flags below
//	8 bytes   the length of all that follows, up to the hash
//	12 bytes  if it has a flag: the object's size, and a checksum of that
//	20 bytes  if it is a delta: the hash of its base, which is an earlier record
//	…         the content or the delta
//	20 bytes  the object's hash
const (
	recordHead = 1 + 8
	sizeField  = 8 + 4
	hashField  = 20

	typeMask     = 0x07
	flagDeflated = 0x10
	flagDelta    = 0x20
	// endOfFetch is the type of the record that closes a fetch. Its hash is the commit that was asked for.
	endOfFetch = 0x7f
)

// record is where and how an object is kept in a spool. The hash of a delta's base lies just before offset.
type record struct {
	offset, length int64
	// size is that of the object itself.
	size  int64
	kind  plumbing.ObjectType
	flags uint8
	// depth is how many deltas lie between the object and one that is whole.
	depth uint8
}

func (r record) isDelta() bool { return r.flags&flagDelta != 0 }

// head is what a store writes before the content.
func (r record) head(base plumbing.Hash) []byte {
	var fields []byte
	if r.flags != 0 {
		fields = binary.BigEndian.AppendUint64(fields, uint64(r.size))
		fields = binary.BigEndian.AppendUint32(fields, crc32.ChecksumIEEE(fields))
	}
	if r.isDelta() {
		fields = append(fields, base[:]...)
	}
	head := binary.BigEndian.AppendUint64([]byte{uint8(r.kind) | r.flags}, uint64(r.length)+uint64(len(fields)))
	return append(head, fields...)
}

// scanRecord reads the record that begins at offset. It returns false for anything else.
func scanRecord(from *bufio.Reader, offset int64) (r record, hash, base plumbing.Hash, ok bool) {
	var head [recordHead]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return r, hash, base, false
	}
	length := int64(binary.BigEndian.Uint64(head[1:]) & (1<<48 - 1))
	r = record{offset: offset + recordHead, length: length, size: length, kind: endOfFetch}
	if head[0] != endOfFetch {
		r.kind, r.flags = plumbing.ObjectType(head[0]&typeMask), head[0]&^typeMask
		if r.kind < plumbing.CommitObject || r.kind > plumbing.TagObject || r.flags&^(flagDeflated|flagDelta) != 0 {
			return r, hash, base, false
		}
	}
	if r.flags != 0 {
		var field [sizeField]byte
		if _, err := io.ReadFull(from, field[:]); err != nil || binary.BigEndian.Uint32(field[8:]) != crc32.ChecksumIEEE(field[:8]) {
			return r, hash, base, false
		}
		r.offset, r.length, r.size = r.offset+sizeField, r.length-sizeField, int64(binary.BigEndian.Uint64(field[:])&(1<<48-1))
	}
	if r.isDelta() {
		if _, err := io.ReadFull(from, base[:]); err != nil {
			return r, hash, base, false
		}
		r.offset, r.length = r.offset+hashField, r.length-hashField
	}
	if _, err := from.Discard(int(r.length)); err != nil {
		return r, hash, base, false
	}
	_, err := io.ReadFull(from, hash[:])
	return r, hash, base, err == nil
}

// located is a record with the spool that holds it.
type located struct {
	record
	in   *spool
	hash plumbing.Hash
}

func (l located) base() (base plumbing.Hash, err error) {
	if l.isDelta() {
		_, err = l.in.ReadAt(base[:], l.offset-hashField)
	}
	return base, err
}

func (l located) stored() io.Reader { return io.NewSectionReader(l.in, l.offset, l.length) }

// inflater has the buffers that reading one record needs, which cost more to make than most records do to read.
type inflater struct {
	stored, plain *bufio.Reader
	flate         io.Reader
	buffer        []byte
}

var inflaters = sync.Pool{New: func() any {
	return &inflater{stored: bufio.NewReader(nil), plain: bufio.NewReader(nil), flate: flate.NewReader(nil), buffer: make([]byte, 32<<10)}
}}

// expand writes the object to w. base is nil unless it is a delta.
func (l located) expand(w io.Writer, base *spool) error {
	in, _ := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	in.stored.Reset(l.stored())
	defer in.stored.Reset(nil)
	content := in.stored
	if l.flags&flagDeflated != 0 {
		if err := in.flate.(flate.Resetter).Reset(in.stored, nil); err != nil {
			return err
		}
		in.plain.Reset(in.flate)
		content = in.plain
	}
	return writeExactly(w, l.size, func(w io.Writer) error {
		if base == nil {
			_, err := content.WriteTo(w)
			return err
		}
		if _, err := deltaSize(content, base.size()); err != nil {
			return err
		}
		return applyDelta(w, base, content, in.buffer)
	})
}

// objectReader rebuilds objects from their records.
type objectReader struct {
	disk   *disk
	locate func(plumbing.Hash) (located, bool)
	// recent, if set, has the content of objects that are known to be sound.
	recent map[plumbing.Hash][]byte
}

// open returns an object's content, which the caller closes. It fails with ErrDamaged or errNoRoom.
func (r objectReader) open(at located) (*spool, error) {
	content, err := r.rebuild(at)
	if _, sound := r.recent[at.hash]; sound || errors.Is(err, errNoRoom) {
		return content, err
	}
	if err != nil {
		return nil, ErrDamaged
	}
	if hash, err := hashOf(at.kind, content); err != nil || hash != at.hash {
		content.close()
		return nil, ErrDamaged
	}
	return content, nil
}

func (r objectReader) rebuild(at located) (*spool, error) {
	if data, ok := r.recent[at.hash]; ok {
		return &spool{tail: data}, nil
	}
	var base *spool
	if at.isDelta() {
		hash, err := at.base()
		below, ok := r.locate(hash)
		if err != nil || !ok || below.depth >= at.depth {
			return nil, ErrDamaged
		}
		if base, err = r.rebuild(below); err != nil {
			return nil, err
		}
		defer base.close()
	}
	content := r.disk.newBuffer(at.size)
	if err := at.expand(content, base); err != nil {
		content.close()
		return nil, err
	}
	return content, nil
}

func hashOf(kind plumbing.ObjectType, content *spool) (plumbing.Hash, error) {
	if content.size() <= largestInMemory {
		data, err := content.bytes()
		return plumbing.ComputeHash(kind, data), err
	}
	hasher := plumbing.NewHasher(kind, content.size())
	_, err := io.Copy(hasher, content.reader())
	return hasher.Sum(), err
}
