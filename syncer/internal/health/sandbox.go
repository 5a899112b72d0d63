package health

import (
	"fmt"
	"time"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxSteps ends an endless script in the same place on a busy machine as on an idle one.
	// A real script takes a few hundred.
	maxSteps = 1_000_000
	// bytesPerStep charges for the text that a script holds, which ends a text that keeps growing.
	bytesPerStep = 64
	maxText      = 16 << 20
)

// newSandbox returns a Lua state that reaches no file, process, environment or other script.
func newSandbox() *lua.LState {
	state := lua.NewState(lua.Options{SkipOpenLibs: true, CallStackSize: 64, RegistrySize: 256, RegistryMaxSize: 1 << 16})
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath, lua.OpenOs} {
		open(state)
		state.SetTop(0)
	}
	for _, name := range []string{"dofile", "loadfile", "load", "loadstring", "module", "collectgarbage", "newproxy", "_printregs"} {
		state.SetGlobal(name, lua.LNil)
	}
	clock := state.NewTable()
	for _, name := range []string{"time", "date", "difftime"} {
		clock.RawSetString(name, state.GetField(state.GetGlobal("os"), name))
	}
	state.SetGlobal("os", clock)
	state.Register("print", func(*lua.LState) int { return 0 })
	state.Register("require", require)
	limitText(state, "rep", func(s *lua.LState) float64 { return float64(s.CheckNumber(2)) })
	limitText(state, "gsub", func(s *lua.LState) float64 { return float64(len(lua.LVAsString(s.Get(3)))) })
	state.SetContext(&budget{state: state, left: maxSteps})
	return state
}

// require hands out the libraries that are there already.
func require(state *lua.LState) int {
	name := state.CheckString(1)
	library, ok := state.GetGlobal(name).(*lua.LTable)
	if !ok {
		state.RaiseError("there is no library %q; scripts have string, table, math, os.time and os.date", name)
	}
	state.Push(library)
	return 1
}

// limitText guards a string function whose result can be its first argument many times over.
func limitText(state *lua.LState, name string, factor func(*lua.LState) float64) {
	library := state.GetGlobal("string")
	original, _ := state.GetField(library, name).(*lua.LFunction)
	state.SetField(library, name, state.NewFunction(func(state *lua.LState) int {
		if float64(len(state.CheckString(1)))*factor(state) > maxText {
			state.RaiseError("string.%s could make over %d MiB of text", name, maxText>>20)
		}
		return original.GFunction(state)
	}))
}

// budget counts a script's steps. It is a context because the interpreter asks Done before each instruction,
// and has no other hook.
type budget struct {
	state *lua.LState
	left  int
}

var spent = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

func (b *budget) Done() <-chan struct{} {
	b.left--
	for i := b.state.GetTop(); i > 0; i-- {
		if text, ok := b.state.Get(i).(lua.LString); ok {
			b.left -= len(text) / bytesPerStep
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
