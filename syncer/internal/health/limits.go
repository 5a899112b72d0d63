package health

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// The interpreter has no limit on memory. Together these keep a script that goes wrong to about 100 MiB.
const (
	// maxSteps ends an endless script in the same place on a busy machine as on an idle one.
	// A real script takes a few hundred, and a step may make a table of 2 KiB.
	maxSteps = 200_000
	// bytesPerStep charges for the texts that a script holds, and for the growth of its lists.
	bytesPerStep = 512
	bytesPerItem = 16
	// maxCall is in bytes, of what one call to the library may make.
	maxCall = 16 << 20
	// bytesPerMatch is the least that is counted for each character of a text whose matches are all found beforehand.
	bytesPerMatch = 16
	// maxWidth is the most that string.format pads a value to.
	maxWidth = 1e6
)

// An assignment to a list fills it up to that index in one step. Higher indexes are kept as keys.
func init() { lua.MaxArrayIndex = maxSteps }

// wide matches a verb of string.format with a width that Lua itself would refuse.
var wide = regexp.MustCompile(`%[-+ #\d.]*(\d{3}|[*\[])`)

// sizes bounds, from its arguments, each function whose result can be many times as large as those.
var sizes = map[string]func(*lua.LState) float64{
	"string.rep":    func(s *lua.LState) float64 { return length(s.Get(1)) * float64(s.CheckNumber(2)) },
	"string.gsub":   func(s *lua.LState) float64 { return length(s.Get(1)) * max(longest(s.Get(3)), bytesPerMatch) },
	"string.gmatch": func(s *lua.LState) float64 { return length(s.Get(1)) * bytesPerMatch },
	"table.concat":  func(s *lua.LState) float64 { return float64(s.CheckTable(1).Len()) * length(s.Get(2)) },
	"string.format": func(s *lua.LState) float64 {
		if format := s.CheckString(1); wide.MatchString(format) {
			return float64(strings.Count(format, "%")) * maxWidth
		}
		return 0
	},
}

func length(value lua.LValue) float64 { return float64(len(lua.LVAsString(value))) }

// longest is length, also for a table of texts.
func longest(value lua.LValue) float64 {
	most := length(value)
	if table, ok := value.(*lua.LTable); ok {
		table.ForEach(func(_, item lua.LValue) { most = max(most, length(item)) })
	}
	return most
}

// limit puts a state, whose libraries are open, under the limits.
func limit(state *lua.LState) {
	for name, size := range sizes {
		library, field, _ := strings.Cut(name, ".")
		function, _ := state.GetField(state.GetGlobal(library), field).(*lua.LFunction)
		original := function.GFunction
		function.GFunction = func(state *lua.LState) int {
			if size(state) > maxCall {
				state.RaiseError("%s could take over %d MiB", name, maxCall>>20)
			}
			return original(state)
		}
	}
	state.SetContext(&budget{state: state, left: maxSteps, paid: map[*lua.LTable]int{}})
}

// budget counts a script's steps. It is a context because the interpreter asks Done before each instruction,
// and has no other hook.
type budget struct {
	state *lua.LState
	left  int
	// paid holds the steps that each long list has cost so far.
	paid map[*lua.LTable]int
}

var spent = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

func (b *budget) Done() <-chan struct{} {
	b.left--
	for i := b.state.GetTop(); i > 0; i-- {
		switch value := b.state.Get(i).(type) {
		case lua.LString:
			b.left -= len(value) / bytesPerStep
		case *lua.LTable:
			if cost := value.Len() * bytesPerItem / bytesPerStep; cost > 0 && cost > b.paid[value] {
				b.left, b.paid[value] = b.left-(cost-b.paid[value]), cost
			}
		}
	}
	if b.left < 0 {
		return spent
	}
	return nil
}

func (b *budget) Err() error {
	if b.left < 0 {
		return fmt.Errorf("it did not end within the limit of %d steps", maxSteps)
	}
	return nil
}

func (*budget) Deadline() (time.Time, bool) { return time.Time{}, false }

func (*budget) Value(any) any { return nil }
