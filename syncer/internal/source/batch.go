package source

import (
	"compress/flate"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	// Reading a delta means rebuilding every version below it, so a chain is bounded in length, as git's are, and in bytes.
	longestChain = 50
	largestChain = 256 << 20

	smallestDeflated = 128
)

// batch is objects on their way into a store. Nobody else sees them, so gathering them needs no lock.
type batch struct {
	data    *spool
	objects []located
	byHash  map[plumbing.Hash]int
	deflate *flate.Writer
	buffer  []byte
}

func newBatch(d *disk) *batch {
	return &batch{data: d.newSpool(), byHash: map[plumbing.Hash]int{}, buffer: make([]byte, 32<<10)}
}

func (b *batch) find(hash plumbing.Hash) (located, bool) {
	if i, ok := b.byHash[hash]; ok {
		return b.objects[i], true
	}
	return located{}, false
}

// include adds an object that is a record already.
func (b *batch) include(at located) {
	b.byHash[at.hash] = len(b.objects)
	b.objects = append(b.objects, at)
}

func (b *batch) addWhole(hash plumbing.Hash, kind plumbing.ObjectType, content *spool) error {
	return b.encode(hash, record{kind: kind, size: content.size()}, content)
}

// addDelta keeps the delta in place of the content, if that is worth it.
func (b *batch) addDelta(hash plumbing.Hash, content *spool, base located, delta *spool) error {
	size := content.size()
	if base.depth >= longestChain || int64(base.depth)*size > largestChain || delta.size() >= size {
		return b.addWhole(hash, base.kind, content)
	}
	if _, err := b.data.Write(base.hash[:]); err != nil {
		return err
	}
	return b.encode(hash, record{kind: base.kind, size: size, flags: flagDelta, depth: base.depth + 1}, delta)
}

func (b *batch) encode(hash plumbing.Hash, r record, payload *spool) (err error) {
	r.offset = b.data.size()
	if payload.size() < smallestDeflated {
		_, err = io.CopyBuffer(b.data, payload.reader(), b.buffer)
	} else {
		r.flags |= flagDeflated
		err = b.writeDeflated(payload)
	}
	if err != nil {
		return err
	}
	r.length = b.data.size() - r.offset
	b.include(located{r, b.data, hash})
	return nil
}

func (b *batch) writeDeflated(payload *spool) error {
	if b.deflate == nil {
		b.deflate, _ = flate.NewWriter(nil, flate.BestSpeed) // It fails only for a level that does not exist.
	}
	b.deflate.Reset(b.data)
	if _, err := io.CopyBuffer(b.deflate, payload.reader(), b.buffer); err != nil {
		return err
	}
	return b.deflate.Close()
}
