-- Prints the hint and its device, changes a setting, runs the Optimize action and saves the result.
local function wait(what, condition)
  assert(vim.wait(120000, condition, 50), 'no ' .. what)
end

local function hint_for(device)
  local function find()
    local first = vim.lsp.inlay_hint.get({ bufnr = 0 })[1]
    return first and first.inlay_hint.tooltip:find(device) and first.inlay_hint.label
  end
  wait('hint for ' .. device, function() return find() ~= nil end)
  return find()
end

local ok, problem = pcall(function()
  io.stdout:write(hint_for('H200') .. ' on H200')
  local settings = { warpwise = { device = 'a100', maxCandidates = 4 } }
  vim.lsp.get_clients({ name = 'warpwise' })[1]:notify('workspace/didChangeConfiguration', { settings = settings })
  hint_for('A100')
  io.stdout:write(', then on A100')
  -- A rewrite may come with a question.
  vim.lsp.handlers['window/showMessageRequest'] = function(_, question) return question.actions[1] end
  vim.fn.search('float sum')
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find('Optimize') ~= nil end })
  wait('edit', function() return vim.bo.modified end)
  vim.cmd.write()
end)
if not ok then io.stderr:write(tostring(problem)) end
vim.cmd(ok and 'qall!' or 'cquit')
