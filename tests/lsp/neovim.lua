-- Waits for the hint and prints it, then runs the Optimize action and saves the result.
local function wait(what, condition)
  assert(vim.wait(120000, condition, 50), 'no ' .. what)
end

local ok, problem = pcall(function()
  wait('hint', function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end)
  io.stdout:write(vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label)
  vim.fn.search('float sum')
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find('Optimize') ~= nil end })
  wait('edit', function() return vim.bo.modified end)
  vim.cmd.write()
end)
if not ok then io.stderr:write(tostring(problem)) end
vim.cmd(ok and 'qall!' or 'cquit')
