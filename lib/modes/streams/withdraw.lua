--@include modes/streams/source

function source.withdraw(id)
  if string.find(id, '^%d+%-%d+$') then
    call('XDEL', queue, id)
  end
end
