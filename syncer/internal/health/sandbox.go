package health

import lua "github.com/yuin/gopher-lua"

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
	limit(state)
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
